"""What a model is made from: a transformers checkpoint or an ONNX file, on disk or on the hub."""
