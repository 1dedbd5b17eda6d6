"""What normalize_text costs and gains on the starter sentiment round.

python -m benchmarks.normalizing [--sentences FILE] [--precision P]

One text a request, in process: with no HTTP beside it, normalizing has its largest share of the work.
"""

import json
import math
import shutil
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import fmean, stdev

from shared.archive.protocol import Request, RoundService
from shared.evaluate.probe.rewrites import rewritten
from shared.local.service import open_service

from .contenders.roundserve import command, project_for
from .data import Data
from .names import PRECISIONS

_TASK = "sentiment"
_DISGUISES = ("fullwidth", "bold", "look-alikes", "invisible", "symbol", "symbols")


def _ask(service: RoundService, text: str) -> tuple[str, float]:
    """The label, and the seconds that it took."""
    request, start = Request(json.dumps({"text": text}).encode()), time.perf_counter()
    (response,) = service.answer([request])
    seconds = time.perf_counter() - start
    return json.loads(response.body)["label"], seconds


def measure(plain: RoundService, normalizing: RoundService, texts: list[str], disguise: str | None) -> str:
    """The cost is against the clean text without the setting, which has the same tokens."""
    kept_without, kept_with, seconds, extra = [], [], [], []
    for number, text in enumerate(texts):
        sent = rewritten(text, disguise) if disguise else text
        order = [(plain, text), (normalizing, sent)][:: -1 if number % 2 else 1]
        (label, before), (found, after) = [_ask(*each) for each in order][:: -1 if number % 2 else 1]
        kept_without.append(_ask(plain, sent)[0] == label)
        kept_with.append(found == label)
        seconds.append(before)
        extra.append(after - before)
    cost, margin = fmean(extra) / fmean(seconds), 2 * stdev(extra) / math.sqrt(len(extra)) / fmean(seconds)
    kept = f"{fmean(kept_without):.1%} without it and {fmean(kept_with):.1%} with it"
    return f"{disguise or 'clean'}: the label is kept on {kept}, for {cost:+.1%} ±{margin:.1%} in time"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=Path, metavar="FILE", help="JSON Lines (default: generated sentences)")
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    arguments = parser.parse_args()
    texts = [each.text for each in Data(sentences=arguments.sentences).examples("classify")[1]]
    project = project_for(_TASK, arguments.precision, keep=False)
    if not (folder := project / "tasks" / _TASK / "r98").exists():
        shutil.copytree(folder.with_name("r1"), folder, ignore=shutil.ignore_patterns("round.lock"))
        config = folder / "setup_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"my_round_id": 98, "normalize_text": True}))
    (project / "tasks" / _TASK / "current").write_text("r1\n")
    command(project, "build", f"{_TASK}/r98")
    plain, normalizing = (open_service(project / "archives" / f"{_TASK}-r{each}.mar") for each in (1, 98))
    for disguise in (None, *_DISGUISES):
        print(measure(plain, normalizing, texts, disguise), flush=True)


if __name__ == "__main__":
    main()
