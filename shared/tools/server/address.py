"""Where a running server is, and how to call it."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from ... import schema
from ...errors import ConfigError, ServerError
from ...files import read_json_object
from ..project import Project
from ..terminal import printable
from .properties import read_properties

ADDRESS_FILE = "server.json"
KEY_FILE = "key_file.json"


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None = field(default=None, repr=False)
    management_url: str | None = None
    management_token: str | None = field(default=None, repr=False)
    metrics_url: str | None = None
    pid: int | None = None
    """Of ``roundserve serve``, if that started the server."""

    @classmethod
    def find(cls, url: str | None = None) -> Self:
        """The given URL; else this project's newest ``roundserve serve``; else its plain ``torchserve``."""
        if url:
            if not url.startswith(("http://", "https://")):
                raise ConfigError(f"the URL must start with http:// or https://, as in http://127.0.0.1:8080: {url}")
            return cls(url.rstrip("/"), os.environ.get("ROUNDSERVE_TOKEN"))
        project = Project.find()
        return next(cls.announced(project), None) or cls.of_torchserve(read_properties(project), project.root)

    @classmethod
    def announced(cls, project: Project) -> Iterator[Self]:
        """The live servers that ``roundserve serve`` started in this project, newest first."""
        for path in sorted(project.state.glob(f"*/{ADDRESS_FILE}"), key=os.path.getmtime, reverse=True):
            address = schema.read(cls, read_json_object(path))
            if address.pid and psutil.pid_exists(address.pid):
                yield address

    @classmethod
    def of_torchserve(cls, properties: dict[str, str], working_directory: Path) -> Self:
        """TorchServe leaves its tokens in the directory that it was started from."""
        path = working_directory / KEY_FILE
        keys = read_json_object(path) if path.is_file() else {}
        url, management_url, metrics_url = (
            properties[f"{name}_address"].replace("//0.0.0.0", "//127.0.0.1")
            for name in ("inference", "management", "metrics")
        )
        token, management_token = (keys.get(name, {}).get("key") for name in ("inference", "management"))
        return cls(url, token, management_url, management_token, metrics_url)

    def post(self, path: str, body: Any, timeout: float = 600) -> tuple[int, bytes]:
        return call("POST", f"{self.url}/{quote(path)}", self.token, json.dumps(body).encode(), timeout)

    def manage(self, method: str, path: str, timeout: float = 600) -> tuple[int, bytes]:
        """Call the management API. `path` may carry a query."""
        return call(method, f"{self.management_url}/{path}", self.management_token, None, timeout)

    def ask(self, route: str, round_name: str, body: Any) -> Any:
        """The parsed reply, or a ServerError with the server's own message."""
        status, reply = self.post(f"{route}/{round_name}", body)
        if status == 404:
            raise ServerError(f"{self.url} does not serve {round_name}; start it with `roundserve serve {round_name}`")
        if status != 200:
            raise ServerError(f"{round_name} answered {status}: {message_of(reply)}")
        value = json.loads(reply)
        if isinstance(value, dict) and value.keys() == {
            "code",
            "type",
            "message",
        }:  # failed after its status was sent
            raise ServerError(f"{round_name} answered {value['code']}: {message_of(reply)}")
        return value


def call(method: str, url: str, token: str | None, body: bytes | None, timeout: float) -> tuple[int, bytes]:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    opener = build_opener(ProxyHandler({}))  # a proxy from the environment must not see tokens or texts
    try:
        with opener.open(Request(url, body, headers, method=method), timeout=timeout) as response:
            return response.status, response.read()
    except HTTPError as error:
        with error:
            return error.code, error.read()
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise ServerError(f"no answer from {url} ({cause}); is `roundserve serve` running?") from None


def message_of(reply: bytes) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return printable(str(json.loads(reply)["message"]))
    return printable(reply[:300].decode(errors="replace"))
