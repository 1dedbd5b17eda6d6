"""A custom handler for Hugging Face Inference Endpoints."""

import json
from pathlib import Path
from typing import Any

from ..archive.protocol import Request
from ..errors import RoundserveError
from ..service import Service
from ..service.wire import as_body


class Refused(RoundserveError):
    """An endpoint sends any exception as a 400 with its text, so the text is the whole error, in JSON."""


class EndpointHandler:
    def __init__(self, path: str = "") -> None:
        self._service = Service(Path(path) if path else Path(__file__).parents[2])

    def __call__(self, data: Any) -> Any:
        (response,) = self._service.answer([Request(as_body(self._unwrapped(data)))])
        if response.status != 200:
            raise Refused(response.body.decode())
        return json.loads(response.body)

    def _unwrapped(self, data: Any) -> Any:
        """An endpoint passes on only bodies that have "inputs", so every request travels in that field."""
        if not isinstance(data, dict) or "inputs" not in data:
            return data
        interface, inputs = self._service.record.interface, data["inputs"]
        own_keys = self._service.pipeline.input_keys
        if interface.takes_inputs and (not isinstance(inputs, dict) or inputs.keys() <= own_keys):
            return data  # the bulk shape is the endpoint's own
        # Hugging Face's client adds empty "parameters", which the caller would not know to verify.
        others = {name: value for name, value in data.items() if name != "inputs" and (name != "parameters" or value)}
        if isinstance(inputs, dict):
            return others | inputs
        return {next(iter(interface.example)): inputs} | others if interface.takes_plain_text else data
