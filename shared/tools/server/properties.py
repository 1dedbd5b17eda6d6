"""TorchServe's configuration: the project's ``config.properties``, plus what depends on the rounds."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from ...errors import ConfigError
from ...files import write_atomically
from ..project import Project, RoundFolder
from ..terminal import say

_LOG_CONFIG = Path(__file__).with_name("log4j2.xml")
_ADDRESSES = {"inference_address": 8080, "management_address": 8081, "metrics_address": 8082}
_GRPC_PORTS = {"grpc_inference_port": 7070, "grpc_management_port": 7071}


def parse_properties(path: Path) -> dict[str, str]:
    """A file's settings, with TorchServe's own ports where it names none."""
    values = {key: f"http://127.0.0.1:{port}" for key, port in _ADDRESSES.items()}
    values |= {key: str(port) for key, port in _GRPC_PORTS.items()}
    for line in re.sub(r"\\\n\s*", "", path.read_text(encoding="utf-8-sig", errors="replace")).splitlines():
        if setting := re.fullmatch(r"\s*([^#!\s=:]+)\s*[=:]\s*(.*?)\s*", line):
            values[setting[1]] = setting[2]
    return values


def read_properties(project: Project, first_port: int | None = None) -> dict[str, str]:
    """The project's settings, moved to five ports from `first_port` if that is given."""
    values = parse_properties(project.root / "config.properties")
    if first_port is not None:
        if not 1 <= first_port <= 65531:
            raise ConfigError(f"the port must be from 1 to 65531, not {first_port}")
        for port, key in enumerate([*_ADDRESSES, *_GRPC_PORTS], first_port):
            values[key] = re.sub(r"(:[0-9]+)?/?$", f":{port}", values[key], count=1) if key in _ADDRESSES else str(port)
    return values


def listeners(values: Mapping[str, str]) -> list[tuple[str, int]]:
    """The host and port of each of the five sockets."""
    try:
        urls = [urlsplit(values[key]) for key in _ADDRESSES]
        grpc = [(values.get(key.replace("port", "address"), "127.0.0.1"), int(values[key])) for key in _GRPC_PORTS]
        return [(url.hostname or "127.0.0.1", url.port or 80) for url in urls] + grpc
    except ValueError as error:
        raise ConfigError(f"config.properties has a bad address or port: {error}") from None


def write_properties(
    path: Path, values: Mapping[str, str], rounds: Sequence[RoundFolder], log_config: str | None = None
) -> None:
    """`rounds` are loaded in order, and TorchServe makes the first of each task its default."""
    complete = {**values, "load_models": ",".join(each.archive.name for each in rounds)}
    if "log4j.configurationFile" not in (vmargs := values.get("vmargs", "")):
        complete["vmargs"] = f"{vmargs} -Dlog4j.configurationFile={log_config or _LOG_CONFIG.as_uri()}".strip()
    lines = ["# Written by roundserve. Edit the project's own config.properties, then build again."]
    write_atomically(path, "\n".join(lines + [f"{key}={value}" for key, value in complete.items()]) + "\n")


def write_store_properties(project: Project) -> None:
    """``archives/config.properties``, with which plain ``torchserve`` serves every built round."""
    built = []
    for task in dict.fromkeys(each.task for each in project.rounds()):
        try:
            built += project.in_load_order([each for each in project.rounds(task) if each.archive.is_file()])
        except ConfigError as error:  # one task's fault must not fail the build of another
            say(f"Leaving {task} out of archives/config.properties: {error}")
    # Nothing in the store points outside it, so it can be copied to another machine.
    write_atomically(project.archives / _LOG_CONFIG.name, _LOG_CONFIG.read_text())
    path = project.archives / "config.properties"
    write_properties(path, read_properties(project), built, f"archives/{_LOG_CONFIG.name}")
