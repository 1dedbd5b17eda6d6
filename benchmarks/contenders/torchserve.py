"""The baselines: stock TorchServe running a plain handler."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

from .. import names
from ..client import HOST
from ..processes import CACHE, Program, build_once, digest, free_ports, run
from ..workloads import Workload
from .base import Served

# The JVM compiles a method fully only after thousands of calls.
JVM_WARM_UP_REQUESTS = 5000
_HANDLER = Path(__file__).with_name("plain_handler.py")
_PROGRAMS = Path(sys.executable).parent
_PADDING = {names.PADDED: "max_length", names.UNPADDED: "longest"}

# The stock log and metrics collector would slow the baselines, and burn CPU in the others' turns.
_QUIET_LOG = """\
<Configuration>
  <Appenders><Console name="out"><PatternLayout pattern="%d %p %m%n"/></Console></Appenders>
  <Loggers>
    <Logger name="MODEL_LOG" level="info"/>
    <Root level="warn"><AppenderRef ref="out"/></Root>
  </Loggers>
</Configuration>
"""
_PROPERTIES = """\
inference_address=http://{host}:{ports[0]}
management_address=http://{host}:{ports[1]}
metrics_address=http://{host}:{ports[2]}
grpc_inference_address={host}
grpc_inference_port={ports[3]}
grpc_management_address={host}
grpc_management_port={ports[4]}
default_workers_per_model=1
disable_system_metrics=true
metrics_mode=prometheus
"""


def start(name: str, workload: Workload) -> Served:
    store = CACHE / "handlers" / name
    recipe = digest([_HANDLER.read_bytes(), workload.folder.name])
    build_once(store, recipe, lambda: _archive(store, workload.folder, _PADDING[name]))
    port = free_ports(5)
    (store / "config.properties").write_text(_PROPERTIES.format(host=HOST, ports=range(port, port + 5)))
    (store / "log4j2.xml").write_text(_QUIET_LOG)
    # Not under the work folder: worker sockets live here, and their paths must be short.
    scratch = tempfile.mkdtemp(prefix="bench-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    command: list[str | Path] = [_PROGRAMS / "torchserve", "--start", "--foreground", "--ncs"]
    command += ["--disable-token-auth", "--ts-config", "config.properties", "--log-config", "log4j2.xml"]
    command += ["--model-store", store, "--models", "plain.mar"]
    environment = {"TMPDIR": scratch, "TEMP": scratch, "PATH": f"{_PROGRAMS}:{os.environ['PATH']}"}
    served = Served(
        name=name,
        program=Program(name, command, store, environment),
        port=port,
        warm_up_requests=JVM_WARM_UP_REQUESTS,
        path="/predictions/plain",
        encode=lambda texts: {"text": texts[0]},
        decode=lambda reply: [reply["prob"]],
    )
    return served.started(lambda: served.run([workload.texts[:1]]))


def _archive(store: Path, checkpoint: Path, padding: str) -> None:
    (store / "model.yaml").write_text(f"handler:\n  padding: {padding}\n")
    files = ",".join(str(path) for path in checkpoint.iterdir() if path.is_file())
    command: list[str | Path] = [_PROGRAMS / "torch-model-archiver", "--model-name", "plain"]
    command += ["--version", "1", "--handler", _HANDLER, "--config-file", "model.yaml"]
    command += ["--extra-files", files, "--archive-format", "zip-store"]
    with tempfile.TemporaryDirectory() as scratch:
        run(command, cwd=store, env={"TMPDIR": scratch})
