"""A Hugging Face endpoint brings its own transformers, of version 4. Archives are built with 5."""

from collections.abc import Mapping
from importlib import metadata
from typing import Any

_THETAS = {"full_attention": "global_rope_theta", "sliding_attention": "local_rope_theta"}


def is_installed() -> bool:
    return metadata.version("transformers").startswith("4.")


def dtype_option() -> str:
    return "torch_dtype" if is_installed() else "dtype"


def renamed_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Version 4 takes no notice of `rope_parameters`, and would rotate by its defaults."""
    if not (is_installed() and (rope := dict(config.get("rope_parameters") or {}))):
        return {}
    if rope.keys() <= _THETAS.keys():
        return {_THETAS[kind]: each["rope_theta"] for kind, each in rope.items()}
    settings = {name: rope.pop(name) for name in ("rope_theta", "partial_rotary_factor") if name in rope}
    return settings if rope.get("rope_type", "default") == "default" else settings | {"rope_scaling": rope}
