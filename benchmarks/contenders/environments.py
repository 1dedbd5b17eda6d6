"""A virtual environment for each peer, so that none bends to our pins, or we to its."""

import sys
from pathlib import Path

from ..processes import CACHE, build_once, digest, run

# Given to every peer. None may report usage or fetch anything, and none sees this environment's packages.
QUIET = {"DO_NOT_TRACK": "1", "INFINITY_ANONYMOUS_USAGE_STATS": "0", "HF_HUB_OFFLINE": "1", "PYTHONPATH": ""}


def pins(peer: str) -> Path:
    return Path(__file__).with_name("requirements") / f"{peer}.txt"


def python_of(peer: str) -> Path:
    """Install the peer unless it is there, and give its interpreter."""
    folder = CACHE / "environments" / peer
    python = folder / "bin" / "python"

    def pip(*words: str | Path) -> None:
        run([python, "-m", "pip", "--quiet", *words], env={"PYTHONPATH": ""})

    def install() -> None:
        run([sys.executable, "-m", "venv", folder])
        # torch goes first and pinned, or another package's open range pulls in the newest CUDA build.
        for line in pins(peer).read_text().splitlines():
            if line.startswith("torch=="):
                pip("install", line)
        pip("install", "--requirement", pins(peer))
        # With this installed, OpenVINO reports every import.
        pip("uninstall", "--yes", "openvino-telemetry")

    # A change of pins updates the environment; making it anew takes minutes.
    build_once(folder / "installed", digest([pins(peer).read_bytes()]), install)
    return python
