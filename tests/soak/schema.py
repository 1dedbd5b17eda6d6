"""schemathesis against the server's own OpenAPI document: `python -m tests.soak.schema [SECONDS]`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from shared.keys import Key, write_keys
from tests.support.projects import SECRET, empty_project
from tests.support.servers import serving

from . import modes
from .rig import build_rounds

# A schema cannot say that a text must not be blank, and unknown fields are allowed. So neither a refusal of what
# it allows nor an answer to what it does not is a fault.
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
WITH_TUPLES = r"relik|entities/r1$|^/predictions/[{]task[}](/[{]round[}])?$"
"""schemathesis turns prefixItems into a form that it then refuses. tests/conformance checks these replies."""

program = shutil.which("schemathesis", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
if program is None:
    sys.exit("this needs schemathesis: pip install -e '.[soak]'")
with tempfile.TemporaryDirectory() as scratch:
    for variable in [name for name in os.environ if name.startswith("ROUNDSERVE_")]:
        del os.environ[variable]
    os.environ["ROUNDSERVE_SECRETS_FILE"] = f"{scratch}/secrets.json"
    write_keys(Path(scratch, "secrets.json"), [Key(SECRET)])
    project = empty_project(Path(scratch, "project"))
    build_rounds(project, modes.add_rounds)
    tasks = {each.task for each in project.rounds()} - {"int8", "checked", "bf16"}
    with serving(project, *tasks, "--backend", "fastapi", "--no-auth") as server:
        command = [program, "run", f"{server.address.url}/openapi.json", "--seed", "0", "--continue-on-failure"]
        command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "100", "--request-timeout", "120"]
        seconds = int(sys.argv[1]) if sys.argv[1:] else 180
        runs = [
            ["--exclude-path-regex", WITH_TUPLES, "--checks", f"{CHECKS},response_schema_conformance"],
            ["--include-path-regex", WITH_TUPLES, "--checks", CHECKS],
        ]
        statuses = [
            subprocess.run([*command, *options, "--max-time", str(round(seconds * share))], cwd=scratch).returncode
            for options, share in zip(runs, (0.8, 0.2), strict=True)
        ]
sys.exit(max(statuses))
