"""Signed predictions, word attributions and embeddings from TorchServe model archives.

Public names load on first use, so importing the package, or verifying a reply, loads no torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# onnxruntime reads this when it is first imported, which TorchServe's BaseHandler does.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.2.0"

__all__ = [
    "AsyncClient", "Client", "InvalidField", "RoundHandler", "RoundserveError", "VerificationError",
    "captum_sequence_forward", "check_fields", "construct_input_ref", "generate_response_signature", "get_word_token",
    "handler_initialize", "open_embedder", "summarize_attributions", "verify", "verify_dynabench",
]  # fmt: skip
_HOMES = {
    "client": "AsyncClient Client",
    "errors": "InvalidField RoundserveError VerificationError",
    "fields": "check_fields",
    "local.service": "open_embedder",
    "hosts.torchserve": "RoundHandler handler_initialize",
    "models.insights.primitives": "captum_sequence_forward construct_input_ref get_word_token summarize_attributions",
    "signing": "generate_response_signature",
    "verification": "verify verify_dynabench",
}

if TYPE_CHECKING:
    from .client import AsyncClient, Client
    from .errors import InvalidField, RoundserveError, VerificationError
    from .fields import check_fields
    from .hosts.torchserve import RoundHandler, handler_initialize
    from .local.service import open_embedder
    from .models.insights.primitives import (
        captum_sequence_forward,
        construct_input_ref,
        get_word_token,
        summarize_attributions,
    )
    from .signing import generate_response_signature
    from .verification import verify, verify_dynabench
else:  # hidden from type checkers, which would take any misspelt name for Any

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
