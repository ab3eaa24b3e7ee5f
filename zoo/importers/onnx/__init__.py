"""ONNX files, from opset 7 on. Reading one needs neither a framework nor the onnx package."""
