"""A project's archives alone, on a disk that the server cannot write."""

import os
import shutil
import subprocess
import sys

from shared.tools.server.store import Store
from tests.support.servers import COMMAND

HEAVY = ("torch", "transformers", "onnx", "ts", "model_archiver", "huggingface_hub", "captum", "safetensors", "yaml")


def copy_of(project, folder):
    return Store.at(shutil.copytree(project.archives, folder / "copied models"))


def read_only(store):
    """The command, for which the store is read-only. Root ignores modes, so it gets a mount of its own."""
    if os.geteuid() == 0 and not subprocess.run(["unshare", "--mount", "true"]).returncode:
        script = 'mount --bind -o ro "$0" "$0" && ! test -w "$0" && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, str(store.archives), *COMMAND]
    for path in (*store.archives.iterdir(), store.archives):
        path.chmod(0o555)
    return COMMAND


def without_heavy_libraries(folder):
    """A PYTHONPATH entry under which no process, workers included, can find them."""
    (folder / "light").mkdir()
    (folder / "light/sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({HEAVY}))\n")
    check = subprocess.run([sys.executable, "-c", "import torch"], env={"PYTHONPATH": folder / "light"}, stderr=-1)
    assert b"ModuleNotFoundError" in check.stderr
    return str(folder / "light")
