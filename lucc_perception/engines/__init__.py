"""One engine interface, with TensorRT, OpenVINO and PyTorch behind it."""
