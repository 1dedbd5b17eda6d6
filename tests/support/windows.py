"""Windows, simulated: this Python without the names that exist only on POSIX, under Windows's `sys.platform`."""

import sys

_SCRIPT = """
import os, signal, sys
# These call the system, and so must know where they really are.
import argparse, asyncio, ctypes, multiprocessing, ssl, subprocess, sysconfig, tempfile, urllib.request, uuid, zoneinfo
import filelock, numpy, psutil, rich.console, tqdm
sysconfig.get_config_vars()
for name in "fork geteuid getuid killpg nice sched_getaffinity setsid fchmod".split():
    delattr(os, name)
del signal.SIGHUP, signal.SIGKILL
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
sys.platform = "win32"
from shared import Client, verify
from shared.cli._main import main
sys.exit(main())
"""
AS_ON_WINDOWS = [sys.executable, "-c", _SCRIPT]
