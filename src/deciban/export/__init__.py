"""A program as SQL, as ONNX or as a scorecard. Nothing here knows a family."""
