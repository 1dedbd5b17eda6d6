"""What the CPUs can do, and how many threads a worker should use: more threads than CPUs is many times slower."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..schema import whole_number

_VARIABLES = ("TORCH_NUM_THREADS", "OMP_NUM_THREADS")


def threads_per_worker(workers: int = 1, *, root: Path = Path("/")) -> int:
    """What the operator set, or else an equal share of the CPUs that affinity and the cgroup allow."""
    for name in _VARIABLES:
        if value := os.environ.get(name, "").strip():
            return whole_number(value.split(",")[0], name)  # OpenMP allows a list, one count per level of nesting
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min([visible, *_quotas(root)]) / workers))


def has_bf16(*, root: Path = Path("/")) -> bool:
    """Whether the CPU multiplies in bf16. Only x86 on Linux is known to."""
    return "avx512_bf16" in _read(root / "proc/cpuinfo").split()


def _quotas(root: Path) -> Iterator[float]:
    """The CPU quota of this process's cgroup and of each one above it, in cgroup v2 and v1."""
    mount = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                numbers = _read(mount / level / "cpu.max").split()
            elif "cpu" in controllers.split(","):
                numbers = [_read(mount / "cpu" / level / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
            else:
                break
            if len(numbers) == 2 and all(number.isdecimal() for number in numbers):
                yield int(numbers[0]) / int(numbers[1])


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
