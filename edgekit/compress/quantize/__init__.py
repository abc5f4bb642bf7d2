"""Quantization by the rules of a profile."""
