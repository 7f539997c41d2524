"""How far apart two domains lie in a detector's features, which takes no labels. Features are (images, channels)."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_FOLDS = 4


def proxy_a_distance(source: np.ndarray, target: np.ndarray) -> float | None:
    """2 (1 - 2ε), where ε is a linear classifier's error on held-out images (Ben-David et al., 2007).

    It is 2 when the domains can always be told apart and 0 when they cannot. None with too few images to tell.
    """
    if min(len(source), len(target)) < _FOLDS:
        return None
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    domains = np.repeat([0, 1], [len(source), len(target)])
    accuracy = cross_val_score(
        classifier, np.concatenate([source, target]), domains, cv=_FOLDS, scoring='balanced_accuracy'
    )
    return max(2 * (1 - 2 * (1 - float(accuracy.mean()))), 0.0)


def plane(features: np.ndarray) -> np.ndarray | None:
    """Each row's point in a t-SNE plane. None with too few distinct rows."""
    if len(np.unique(features, axis=0)) < 2 * _FOLDS:
        return None
    return (
        TSNE(perplexity=min(20, len(features) / 4), random_state=0).fit_transform(features.astype(np.float64)).round(2)
    )


def embed(source: np.ndarray, target: np.ndarray) -> dict[str, list[list[float]]] | None:
    """Both domains' points in one such plane."""
    if (points := plane(np.concatenate([source, target]))) is None:
        return None
    return dict(source=points[: len(source)].tolist(), target=points[len(source) :].tolist())
