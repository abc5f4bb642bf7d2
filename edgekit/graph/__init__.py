"""ONNX graphs on `onnx_ir`: loading, cleaning, editing, running and costing them."""
