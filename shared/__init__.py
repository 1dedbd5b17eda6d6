"""Signed predictions, word attributions and embeddings from TorchServe model archives.

Public names load on first use, so importing the package, or verifying a reply, loads no torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# onnxruntime reads this when it is first imported, which TorchServe's BaseHandler does.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"
