"""Removing channels from an ONNX graph, with no labels and no gradient step."""
