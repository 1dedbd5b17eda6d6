"""What this machine is, and what else kept it busy."""

import os
import platform
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import psutil

# Results are kept apart by these, the most capable first.
KINDS = {"vnni-bf16": "VNNI with BF16", "vnni": "VNNI", "avx2": "AVX2 only", "other": "Other CPUs"}
_LIBRARIES = ("torch", "transformers", "onnxruntime")
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "TORCH_NUM_THREADS", "OMP_WAIT_POLICY")


def cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def kind_of(flags: Collection[str]) -> str:
    if "avx512_bf16" in flags or "amx_bf16" in flags:
        return "vnni-bf16"
    if "avx512_vnni" in flags or "avx_vnni" in flags:
        return "vnni"
    return "avx2" if "avx2" in flags else "other"


def kind() -> str:
    return kind_of(_facts().get("flags", "").split())


def describe() -> str:
    processor = f"{len(cpus())} CPUs of {_facts().get('model name', platform.machine())}"
    settings = [f"{name}={os.environ[name]}" for name in _THREAD_SETTINGS if name in os.environ]
    libraries = [f"{name} {version(name).partition('+')[0]}" for name in _LIBRARIES]
    return ", ".join([processor, *settings, "Python {}.{}".format(*platform.python_version_tuple()), *libraries])


def _facts() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


@dataclass
class Interference:
    """CPU seconds during timed turns that did not go to the contender whose turn it was."""

    available: float = 0
    load_generator: float = 0
    others: float = 0

    @contextmanager
    def watch(self, program_seconds: Callable[[], float] | None) -> Iterator[None]:
        """`program_seconds` is the contender's CPU clock, or None if it runs in this process."""

        def clocks() -> np.ndarray:
            return np.array([time.perf_counter(), time.process_time(), _busy_seconds()])

        # Reading a contender's clock takes milliseconds, so it is done outside the others.
        program = -program_seconds() if program_seconds else 0
        before = clocks()
        yield
        wall, own, busy = clocks() - before
        program += program_seconds() if program_seconds else 0
        self.available += wall * len(cpus())
        self.load_generator += own if program_seconds else 0
        self.others += busy - program - own

    def __str__(self) -> str:
        generator, others = self.load_generator / self.available, max(0, self.others) / self.available
        return f"The clients took {generator:.1%} of the CPU, and other programs {others:.1%}."


def _busy_seconds() -> float:
    times = psutil.cpu_times(percpu=True)
    return sum(t.user + t.nice + t.system + t.steal for t in (times[cpu] for cpu in cpus()))
