"""A custom handler for Hugging Face Inference Endpoints."""

import json
from pathlib import Path
from typing import Any, ClassVar

from ..archive.protocol import Request, Route
from ..errors import RoundserveError
from ..service import Service
from ..service.apis import huggingface, tei
from ..service.wire import as_body, encode

_CLIENTS_OBJECTS = {"question_answering": {"question", "context"}, "embedding": {"source_sentence", "sentences"}}


class Refused(RoundserveError):
    """An endpoint sends any exception as a 400 with its text, so the text is the whole error, in JSON."""


class EndpointHandler:
    bare_embeddings: ClassVar[bool] = False
    """Whether texts with no option get the bare list that ``InferenceClient`` needs, or the mode's own reply."""

    def __init__(self, path: str = "") -> None:
        self._service = Service(Path(path) if path else Path(__file__).parents[2])

    def __call__(self, data: Any) -> Any:
        if self._is_from_client(data):
            request = Request(as_body(data), route=Route(path=huggingface.PATH))
        else:
            request = Request(as_body(self._unwrapped(data)))
        (response,) = self._service.answer([request])
        reply = json.loads(response.body)
        if response.status != 200:
            raise Refused(encode({name: value for name, value in reply.items() if name != "error"}).decode())
        return reply

    def _is_from_client(self, data: Any) -> bool:
        """``InferenceClient`` always sends "parameters", if empty, except for feature extraction."""
        if not isinstance(data, dict) or huggingface.PATH not in self._service.record.interface.schemas:
            return False
        inputs, mode = data.get("inputs"), self._service.record.mode
        if isinstance(inputs, dict):
            keys = _CLIENTS_OBJECTS.get(mode, self._service.pipeline.input_keys)
            return data.keys() == {"inputs", "parameters"} and inputs.keys() == keys
        if mode == "embedding":
            return self.bare_embeddings or not data.keys().isdisjoint(("normalize", *tei.CUTTING))
        return data.keys() == {"inputs", "parameters"}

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
