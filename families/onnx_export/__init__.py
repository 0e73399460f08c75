"""The export of an LMEDR model to ONNX, in the layout that transformers.js loads. It requires the `onnx` extra."""
