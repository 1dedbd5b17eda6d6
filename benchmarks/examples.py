"""The peak memory and the time of `examples list` and `examples export`, on a small store and on a large one.

python -m benchmarks.examples [--rows N]

Every row is a validated question, by one of 10,000 writers, and every five share a passage.
A million need 2 GB of disk.
"""

import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shared.examples import open_store
from shared.terminal import table

_FILL = """
import sqlite3, sys
store = sqlite3.connect(sys.argv[1])
store.executescript(f'''
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {sys.argv[2]})
INSERT INTO roundserve_examples
    (task, round, mode, source, author, created_at, verified, label, fooled, for_review, request, reply)
SELECT 'qa', 1, 'question_answering', 'playground', 'writer-' || (i / 5 % 10000), 1800000000 + i, 1, '"shed"', 1, 1,
    json_object('context', 'Key ' || (i / 5) || ' is in the shed, behind the old green door.',
        'hypothesis', 'Where, ' || i),
    json_object('text', 'door', 'start', 40, 'end', 44, 'prob', 0.5, 'task', 'qa', 'task_id', 2, 'round_id', 1,
        'model', hex(zeroblob(32)), 'key_id', '00000000', 'issued_at', 1800000000 + i, 'signed', hex(zeroblob(32)))
FROM n;
INSERT INTO roundserve_reviews
SELECT id, name, 'agree', 0 FROM roundserve_examples CROSS JOIN (SELECT 'first' AS name UNION SELECT 'second');
PRAGMA journal_mode = WAL;
''')
"""


def _measure(words: list[str], folder: Path) -> tuple[int, float, float]:
    """The lines printed, the seconds, and the peak of resident memory in MiB."""
    command = [sys.executable, "-m", "shared", "examples", *words, "--examples", str(folder / "examples.db")]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[1]) as process:
        lines = sum(1 for _ in process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"examples {words[0]} failed")
    return lines, time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _rows(size: int, folder: Path) -> list[list[str]]:
    open_store(None, str(folder / "examples.db")).close()
    # In a process of its own, because a child's peak starts at its parent's.
    subprocess.run([sys.executable, "-c", _FILL, folder / "examples.db", str(size)], check=True)
    commands = [["list", "--json"], ["export", "qa", "--out", str(folder / "data")]]
    with ThreadPoolExecutor() as pool:  # each keeps one CPU busy
        (listed, *listing), (_, *export) = pool.map(lambda words: _measure(words, folder), commands)
    exported = 0
    for path in folder.glob("data/*.jsonl"):
        with path.open("rb") as lines:
            exported += sum(1 for _ in lines)
    if not listed == exported == size:
        raise SystemExit(f"of {size} rows, {listed} were listed and {exported} exported")
    found = {"list --json": listing, "export": export}
    return [[name, f"{size:,}", f"{seconds:.1f}", f"{peak:.0f}"] for name, (seconds, peak) in found.items()]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    size = parser.parse_args().rows
    rows = [["Command", "Rows", "Seconds", "Peak MiB"]]
    for each in (max(size // 20, 1), size):
        with tempfile.TemporaryDirectory() as folder:
            rows += _rows(each, Path(folder))
    print(table(rows))


if __name__ == "__main__":
    main()
