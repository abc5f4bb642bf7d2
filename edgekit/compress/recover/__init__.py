"""Distilling a compressed network from the float one, in PyTorch. Nothing else in compression needs it."""
