"""One pipeline per mode. The module named after a mode defines it, so a new task is one new file."""

import pkgutil
from importlib import import_module
from typing import Any

from ..errors import ConfigError
from ..schema import suggestion
from .base import Pipeline


def pipeline_for(mode: str) -> type[Pipeline[Any, Any]]:
    modules = [each.name for each in pkgutil.iter_modules(__path__)]
    if mode in modules and (found := _defined_in(mode)):
        return found
    raise ConfigError(f"'mode' cannot be {mode!r}; {suggestion(mode, filter(_defined_in, modules))}")


def _defined_in(module: str) -> type[Pipeline[Any, Any]] | None:
    return getattr(import_module(f"{__name__}.{module}"), "PIPELINE", None)
