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
    "Client": "client",
    "InvalidField": "errors",
    "RoundserveError": "errors",
    "VerificationError": "errors",
    "check_fields": "fields",
    "open_embedder": "hosts.embedder",
    "RoundHandler": "hosts.torchserve",
    "handler_initialize": "hosts.torchserve",
    "captum_sequence_forward": "insights.primitives",
    "construct_input_ref": "insights.primitives",
    "get_word_token": "insights.primitives",
    "summarize_attributions": "insights.primitives",
    "generate_response_signature": "signing",
    "verify": "verification",
    "verify_dynabench": "verification",
}

if TYPE_CHECKING:
    from .client import Client as Client
    from .errors import InvalidField as InvalidField
    from .errors import RoundserveError as RoundserveError
    from .errors import VerificationError as VerificationError
    from .fields import check_fields as check_fields
    from .hosts.embedder import open_embedder as open_embedder
    from .hosts.torchserve import RoundHandler as RoundHandler
    from .hosts.torchserve import handler_initialize as handler_initialize
    from .insights.primitives import captum_sequence_forward as captum_sequence_forward
    from .insights.primitives import construct_input_ref as construct_input_ref
    from .insights.primitives import get_word_token as get_word_token
    from .insights.primitives import summarize_attributions as summarize_attributions
    from .signing import generate_response_signature as generate_response_signature
    from .verification import verify as verify
    from .verification import verify_dynabench as verify_dynabench


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
