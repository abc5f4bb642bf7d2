"""Benchmarks. Importing edgekit first switches ONNX Runtime's telemetry off, for the peers too."""

import edgekit as edgekit
