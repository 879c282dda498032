"""The same work in PyTorch, ONNX Runtime, kornia and OpenCV, for comparison only."""
