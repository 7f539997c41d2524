"""A trained detector as one ONNX graph, from an image's bytes to its boxes."""
