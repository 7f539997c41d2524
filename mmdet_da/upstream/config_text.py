"""mmengine expands ``{{ ... }}`` anywhere in a config's source, inside strings too, and formats it anew at each use.

A class or file name with such braces would come back changed from a dumped config, and a run spends seconds in yapf.
"""

from mmengine.config import Config

_formatted: dict[str, str] = {}


class LiteralConfig(Config):
    """A config whose text loads back as exactly the same values."""

    @property
    def pretty_text(self) -> str:
        key = repr(self._cfg_dict)
        if key not in _formatted:
            _formatted.clear()
            _formatted[key] = super().pretty_text.replace('{{', r'{\x7b')
        return _formatted[key]
