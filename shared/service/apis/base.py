"""The contract of a translator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...errors import RequestError
from ...pipelines.base import Job, Reply, Round


@dataclass(frozen=True, kw_only=True)
class Api:
    mode: str
    request: Any
    """With `reply`, a `Shape` for the OpenAPI document."""
    reply: Any
    translate: Callable[[Any, Round], tuple[Any, Callable[[Job, Reply], Reply]]]
    """From the API's request to the mode's own, and a function that takes the mode's reply the other way."""
    describe_error: Callable[[RequestError], Reply]
