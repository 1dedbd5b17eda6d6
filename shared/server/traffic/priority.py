"""A shadow's process takes only the CPU time that nothing else wants."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from ...models.cpus import threads_per_worker
from ...service.service import PRELOAD

_NICEST = 19


def shadow_variables() -> dict[str, str]:
    """Half the threads, because an engine's threads spin while they wait for one that has been put off its CPU."""
    return {"TORCH_NUM_THREADS": str(max(1, threads_per_worker() // 2)), PRELOAD: "0"}


def give_way() -> None:
    """For good. Call it once the round has loaded, which on a busy machine would otherwise never end."""
    if sys.platform != "linux":
        os.nice(_NICEST)
        return
    for thread in psutil.Process().threads():  # here a priority is one thread's, and of those that it starts
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread.id, _NICEST)
            os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))
    if os.getsid(0) == os.getpid():  # the CPUs may be shared out by session first, and this one is its own
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_NICEST))
