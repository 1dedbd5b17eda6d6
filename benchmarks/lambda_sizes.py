"""The peak memory and CPU time that exported Lambda folders take, on one CPU of this machine.

python -m benchmarks.lambda_sizes [--tokens N] FOLDER...
"""

import json
import os
import resource
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

_PASSAGE = "The soup was cold, but Anna from Paris thought that the service was kind and the room was lovely. " * 22
_PASSAGE_TOKENS = 500
"""Or a few less, whichever the tokenizer."""


def _large(mode: str, tokens: int) -> dict[str, Any]:
    passages = [_PASSAGE] * (tokens // _PASSAGE_TOKENS)
    if mode == "question_answering":
        return {"question": "Who liked the room?", "context": "".join(passages)[:100_000]}
    if mode == "rerank":
        return {"query": "cold soup", "documents": passages}
    if mode == "nli":
        return {"inputs": [{"text": each, "text_pair": "It was cold."} for each in passages]}
    if mode == "zero_shot":  # each text is read once for each label
        return {"inputs": passages[::2], "parameters": {"candidate_labels": ["food", "sport"]}}
    return {"sentences" if "embedding" in mode else "inputs": passages}


def _seconds(step: Callable[[], Any]) -> float:
    before = time.process_time()
    result = step()
    if isinstance(result, dict) and "code" in result:
        raise SystemExit(result["message"])
    return time.process_time() - before


def _peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f}"


def _measure(folder: Path, tokens: int) -> list[str]:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    sys.path.insert(0, str(folder))
    record = json.loads((folder / "roundserve.json").read_bytes())
    example, has_insights = record["interface"]["example"], "captum" in (folder / "requirements.txt").read_text()
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    cells = [f"`{record['task']}/r{record['round_id']}`", f"{size / 2**20:,.0f}"]
    cells += [f"{_seconds(lambda: import_module('handler')):.1f}"]
    ask = partial(sys.modules["handler"].handler, context=None)
    cells += [f"{_seconds(partial(ask, _large(record['mode'], tokens))):.0f}", _peak()]
    if not has_insights:
        return [*cells, "", ""]
    name = "context" if record["mode"] == "question_answering" else next(iter(example))
    return [*cells, f"{_seconds(partial(ask, example | {name: _PASSAGE, 'insight': True})):.0f}", _peak()]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tokens", type=int, default=10_000, help="in the large request")
    parser.add_argument("--one", action="store_true", help=SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        print("|", " | ".join(_measure(arguments.folders[0], arguments.tokens)), "|")
        return
    large = f"{arguments.tokens:,} tokens"
    print(f"| Round | Folder, MiB | Load, s | {large}, s | Peak, MiB | Then a long insight, s | Peak, MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    for each in arguments.folders:  # each in a process of its own, which sees no code but the folder's
        command = [sys.executable, "-IB", __file__, "--one", f"--tokens={arguments.tokens}", str(each.resolve())]
        subprocess.run(command, env=os.environ | {"ROUNDSERVE_SECRET": "only-for-measuring"}, check=True)


if __name__ == "__main__":
    main()
