"""An archive with no host: it tokenizes, runs and scores, and neither reads JSON nor signs."""

import signal
import sys
from pathlib import Path

from shared.archive.protocol import Route
from shared.local.service import open_service

from . import answer_calls

if __name__ == "__main__":
    # Exiting in good order deletes the unpacked archive.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    service = open_service(Path(sys.argv[1]))
    answer_calls(lambda body: service.run([service.parse(body, Route())])[0])
