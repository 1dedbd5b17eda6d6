"""TorchServe's configuration: a project's or a store's ``config.properties``, plus what depends on the rounds."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from ..archive.record import HandlerKind
from ..config import RoundConfig
from ..errors import ConfigError
from ..files import write_atomically
from ..terminal import say
from .project import Project

PROPERTIES_FILE = "config.properties"
_LOG_CONFIG = Path(__file__).with_name("log4j2.xml")
_LOG_OPTION = "-Dlog4j.configurationFile="
_STORED_LOG_CONFIG = f"archives/{_LOG_CONFIG.name}"
_ADDRESSES = {"inference_address": 8080, "management_address": 8081, "metrics_address": 8082}
_GRPC_PORTS = {"grpc_inference_port": 7070, "grpc_management_port": 7071}
_TORCHSERVES_OWN = {key: f"http://127.0.0.1:{port}" for key, port in _ADDRESSES.items()}
_TORCHSERVES_OWN |= {key: str(port) for key, port in _GRPC_PORTS.items()}
_PLACES_FOR_QUICK_REQUESTS = 64
STORE_DEFAULTS = _TORCHSERVES_OWN | {
    "grpc_inference_address": "127.0.0.1",
    "grpc_inference_port": "8083",
    "grpc_management_address": "127.0.0.1",
    "grpc_management_port": "8084",
    "token_expiration_min": "5256000",
    "allowed_urls": "(?!)",
    "decode_input_request": "false",
    "max_request_size": "16777216",
    "max_response_size": "134217728",
    "job_queue_size": "1000",
    "metrics_mode": "prometheus",
    "model_metrics_auto_detect": "true",
    "disable_system_metrics": "true",
    "vmargs": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xms64m",
}
"""Those of a new project, whose file gives the reasons."""


def parse_properties(path: Path, defaults: Mapping[str, str] = _TORCHSERVES_OWN) -> dict[str, str]:
    """A file's settings, with TorchServe's own ports where it names none."""
    values = dict(defaults)
    for line in _lines(path):
        if setting := re.fullmatch(r"\s*([^#!\s=:]+)\s*[=:]\s*(.*?)\s*", line):
            values[setting[1]] = setting[2]
    return values


def _lines(path: Path) -> list[str]:
    return re.sub(r"\\\n\s*", "", path.read_text(encoding="utf-8-sig", errors="replace")).splitlines()


def read_properties(project: Project, first_port: int | None = None) -> dict[str, str]:
    return _moved(parse_properties(project.root / PROPERTIES_FILE), first_port)


def store_properties(store: Path, first_port: int | None = None) -> dict[str, str]:
    path = store / PROPERTIES_FILE
    values = parse_properties(path, STORE_DEFAULTS) if path.exists() else dict(STORE_DEFAULTS)
    # That path is for a plain torchserve, started beside a folder named archives.
    values["vmargs"] = values["vmargs"].replace(_LOG_OPTION + _STORED_LOG_CONFIG, "").strip()
    return _moved(values, first_port)


def _moved(values: dict[str, str], first_port: int | None) -> dict[str, str]:
    """To five ports from `first_port`, if that is given."""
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
    path: Path, values: Mapping[str, str], models: Sequence[str], log_config: str | None = None
) -> None:
    """`models` are loaded in order, and TorchServe makes the first of each task its default."""
    complete = {**values, "load_models": ",".join(models)}
    if "log4j.configurationFile" not in (vmargs := values.get("vmargs", "")):
        complete["vmargs"] = f"{vmargs} {_LOG_OPTION}{log_config or _LOG_CONFIG.as_uri()}".strip()
    lines = ["# Written by roundserve. Edit the project's own config.properties, then build again."]
    _update(path, "\n".join(lines + [f"{key}={value}" for key, value in complete.items()]) + "\n")


def set_load_order(path: Path, models: Sequence[str]) -> None:
    """Change ``load_models`` in a store's file, and keep its other lines."""
    lines = _lines(path) if path.exists() else [f"{key}={value}" for key, value in STORE_DEFAULTS.items()]
    kept = [line for line in lines if not re.match(r"\s*load_models\s*[=:]", line)]
    _update(path, "\n".join([*kept, f"load_models={','.join(models)}"]) + "\n")


def _update(path: Path, text: str) -> None:
    """A store that is up to date may be read-only."""
    with suppress(OSError):
        if path.read_bytes() == text.encode():
            return
    write_atomically(path, text)


def write_store_properties(project: Project) -> None:
    """``archives/config.properties``, with which plain ``torchserve`` serves every built round."""
    built = []
    for task in dict.fromkeys(each.task for each in project.rounds()):
        try:
            built += project.in_load_order([each for each in project.rounds(task) if each.archive.is_file()])
        except ConfigError as error:  # one task's fault must not fail the build of another
            say(f"Leaving {task} out of archives/config.properties: {error}")
    # Nothing in the store points outside it, so it can be copied to another machine.
    _update(project.archives / _LOG_CONFIG.name, _LOG_CONFIG.read_text())
    models = [each.archive.name for each in built]
    write_properties(project.archives / PROPERTIES_FILE, read_properties(project), models, _STORED_LOG_CONFIG)


def write_model_config(directory: Path, config: RoundConfig, kind: HandlerKind) -> None:
    """``model-config.yaml``: how TorchServe runs the workers of one round."""
    settings = {"minWorkers": config.workers, "maxWorkers": config.workers, "batchSize": 1}
    settings |= {"responseTimeout": 120 if kind == "standard" else 300, "startupTimeout": 600}
    if kind != "hand-written":
        # A slow request holds a place in every batch until it is answered.
        places = config.limits.queued_insights + config.limits.queued_bulk + _PLACES_FOR_QUICK_REQUESTS
        # TorchServe reads a delay of 0 as 100 ms.
        settings |= {"batchSize": places, "maxBatchDelay": 1, "continuousBatching": True}
    lines = [f"{key}: {json.dumps(value)}\n" for key, value in sorted(settings.items())]
    (directory / "model-config.yaml").write_text("".join(lines))
