"""The layerwise fit: each layer of a compressed network is solved to match the float one."""
