"""Making a model smaller: pruning, quantization, and the layerwise fit that both use."""
