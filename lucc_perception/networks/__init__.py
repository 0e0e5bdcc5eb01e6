"""The torch modules, their weights and their export to ONNX."""
