"""Runs a hand-written TorchServe handler, one that does not extend `RoundHandler`.

Such handlers expect TorchServe's defaults: one request a call, with a JSON body already parsed.
This adapter gives them that, and turns what `check_fields` raises into a 422 for that request.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from ..archive.protocol import CONTENT_TYPE, ROUND_HEADER
from ..archive.record import Record
from ..errors import ConfigError, InvalidField
from ..service import wire
from ..service.service import as_request_error
from .torchserve import handler_initialize
from .torchserve_batching import is_grpc, log, read_request, request_line, return_id, write_response


class HandwrittenHandler:
    def initialize(self, context: Any) -> None:
        model_dir, _, _, config = handler_initialize(context)
        record = Record.load(Path(model_dir))
        record.check_files(Path(model_dir))
        self._name = record.name
        self._limits = config.limits
        self._handle = _load(import_module("handler"), context)

    def handle(self, data: list[dict[str, Any]], context: Any) -> list[Any]:
        clients_id, replies = return_id(context, 0), self._answer(data, context)
        log(request_line(context.get_request_id(0), clients_id, context.get_response_status(0)[0] or 200, self._name))
        return replies

    def _answer(self, data: list[dict[str, Any]], context: Any) -> list[Any]:
        (row,) = data  # these archives are built with a batch size of 1
        context.set_response_header(0, ROUND_HEADER, self._name)
        if is_grpc(context, 0):  # TorchServe kills a worker that leaves the end of a stream unsaid
            context.set_response_header(0, "ts_stream_next", "false")
        try:
            body = wire.decode(read_request(row, context, 0), self._limits, takes_plain_text=True)
            asks = isinstance(body, dict) and body.get("receipt") is True
            context.set_response_content_type(0, CONTENT_TYPE)
            (reply,) = self._handle([{"body": body}], context)
            if asks and isinstance(reply, dict | list) and "signed" not in reply:
                raise InvalidField(f'{self._name} has a hand-written handler, which gives no "receipt"; leave it out')
            return [reply if isinstance(reply, bytes | str) else wire.encode(reply)]
        except Exception as error:
            return [write_response(wire.error_response(as_request_error(error)), context, 0)]


def _load(module: Any, context: Any) -> Any:
    """Find and start the entry point by TorchServe's own rules."""
    if hasattr(module, "handle"):
        module.handle(None, context)
        return module.handle
    classes = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    if len(classes) != 1:
        raise ConfigError("handler.py must define exactly one class, or a function named handle")
    instance = classes[0]()
    instance.initialize(context)
    return instance.handle
