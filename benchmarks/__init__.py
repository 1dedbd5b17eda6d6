"""Measures roundserve against other ways to serve the same checkpoints. Run it as `python -m benchmarks`."""

import os

# onnxruntime reads this when it is first imported, and every server started here inherits it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
