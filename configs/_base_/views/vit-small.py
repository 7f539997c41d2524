# What is trained on in place of the images. These suit any target, and a survey fits them to one.
views = dict(
    source=dict(
        count=800,
        side=320,
        zoom=(0.3, 1.4),
        rotation=0.25,
        jitter=0.3,
        looks=dict(hue=0.3, grey=0.15, negative=0.1, flat=0.1, haze=0.15, dark=0.1, blur=0.2, noise=0.2),
    ),
    target=dict(count=200, side=320, zoom=(0.8, 1.25)),
)
