"""Signed predictions, word attributions and embeddings from TorchServe model archives.

Public names load on first use, so importing the package, or verifying a reply, loads no torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# onnxruntime reads this when it is first imported, which TorchServe's BaseHandler does.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.2.0.dev0"

_HOMES = {
    "client": "Client",
    "errors": "InvalidField RoundserveError VerificationError",
    "fields": "check_fields",
    "local.service": "open_embedder",
    "hosts.torchserve": "RoundHandler handler_initialize",
    "models.insights.primitives": "captum_sequence_forward construct_input_ref get_word_token summarize_attributions",
    "signing": "generate_response_signature",
    "verification": "verify verify_dynabench",
}
__all__ = sorted(name for names in _HOMES.values() for name in names.split())

if TYPE_CHECKING:
    from .client import Client as Client
    from .errors import (
        InvalidField as InvalidField,
        RoundserveError as RoundserveError,
        VerificationError as VerificationError,
    )
    from .fields import check_fields as check_fields
    from .hosts.torchserve import RoundHandler as RoundHandler, handler_initialize as handler_initialize
    from .local.service import open_embedder as open_embedder
    from .models.insights.primitives import (
        captum_sequence_forward as captum_sequence_forward,
        construct_input_ref as construct_input_ref,
        get_word_token as get_word_token,
        summarize_attributions as summarize_attributions,
    )
    from .signing import generate_response_signature as generate_response_signature
    from .verification import verify as verify, verify_dynabench as verify_dynabench


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
