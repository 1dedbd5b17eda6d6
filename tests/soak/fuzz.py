"""Mutated input for each parser of ours: `python -m tests.soak.fuzz [SECONDS]`. It is read, or refused by name."""

import gzip
import io
import json
import random
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stderr, suppress
from itertools import count
from pathlib import Path

from shared import signing, verify
from shared.archive.protocol import Request
from shared.build.look_alikes import look_alikes
from shared.config import Limits, RoundConfig
from shared.errors import RoundserveError
from shared.evaluate.gates.settings import read_gates
from shared.models.normalizer import Normalizer
from shared.pipelines.entity_linking.documents import read_documents
from shared.pipelines.scorer import as_text, unpacked
from shared.pipelines.zero_shot.policy import FIELDS, Policy
from shared.project.history import read_events
from shared.project.lock import Lock
from shared.project.project import RoundFolder
from shared.project.properties import listeners, parse_properties
from shared.service import wire
from shared.service.receipts import check_signable
from shared.tables.table import Table
from tests.support.projects import CHECKOUT, SECRET
from tests.support.tables import write_parquet, write_xlsx

PIECES = [
    *'",;\t\n\r{}[]:\\=#-0',
    "null",
    "true",
    "1e999",
    "9" * 30,
    "9" * 5000,
    "\\ud83c",
    "\\u0000",
    "\x00",
    "\ufeff",
]
PIECES += ["[" * 2000, "\u200b", "🤮", "а", "ﬃ", "{}", "[]", '""', "sep=;\n", "NaN"]
VALUES = [None, True, -1, 0.5, 2**70, "", "x", "\0", "a" * 5000, [], [None], [[]], {}, {"a": None}]
RECORDS = [{"text": 'good, "very"\ngood', "label": 1}, {"text": "crème", "label": 0}]
NORMALIZER = Normalizer(look_alikes())


def mutated(content, chance):
    """A JSON object mostly keeps its syntax and gets another value, which reaches deeper than another byte."""
    with suppress(ValueError, IndexError):
        if chance.random() < 0.6 and isinstance(place := (whole := json.loads(content)), dict):
            while (
                isinstance(place[key := _key_in(place, chance)], dict | list) and place[key] and chance.random() < 0.7
            ):
                place = place[key]
            place[key] = chance.choice(VALUES)
            return json.dumps(whole).encode() + b"\n"
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(content) + 1)
        piece = chance.choice([b"", chance.randbytes(1), chance.choice(PIECES).encode(), content[at // 2 : at][:200]])
        content = content[:at] + piece + content[at + chance.choice([0, len(piece), 1, 5]) :]
    return content


def _key_in(value, chance):
    return chance.choice(list(value) if isinstance(value, dict) else range(len(value)))


def parsers(folder):
    """For each, a valid input and what reads it."""
    round = RoundFolder("t", 1, folder)
    round.directory.mkdir(parents=True)
    (folder / "texts.csv").touch()

    def from_file(path, read):
        return lambda content: (path.write_bytes(content), read(path))

    def table(name):
        return from_file(folder / name, lambda path: list(Table(path, ["text", "label"])))

    def of_text(read):
        return lambda content: read(content.decode(errors="replace"))

    def of_json(read):
        def parse(content):
            if isinstance(value := wire.decode(Request(content), Limits(), takes_plain_text=False), dict):
                read(value)

        return parse

    def as_json(value):
        return json.dumps(value).encode() + b"\n"

    csv, lines = b'A title\n\ntext;label\n"good; very";1\nbad;0\n', b"".join(map(as_json, RECORDS))
    gate = {"file": "texts.csv", "kind_column": "kind", "kinds": {"a": 1}, "max_changed": 0.1, "rewrites": ["bold"]}
    lock = {"format": 1, "digest": "0" * 64, "settings": {"a": 1}, "code": {}, "inputs": {"m": {"commit": "0"}}}
    reply = {"task": "t", "task_id": 1, "round_id": 1, "model": "0", "key_id": "0", "issued_at": 1, "signed": "0" * 64}
    return {
        "body": (as_json({"text": "tea", "n": [1, 0.5, {"a": None}]}), of_json(_canonical)),
        "reply": (as_json(reply), of_json(lambda each: verify({}, each, task="t", round_id=1, secret=SECRET))),
        "template": (
            as_json({"candidate_labels": ["a", "b"], "hypothesis_template": "It {{is}} {}.", "multi_label": True}),
            of_json(lambda body: Policy.read(body, dict.fromkeys(FIELDS), Limits())),
        ),
        "csv": (csv, table("a.csv")),
        "unnamed": (csv, table("a")),
        "gzip": (gzip.compress(csv, mtime=0), table("a.csv.gz")),
        "jsonl": (lines, table("a.jsonl")),
        "json": (as_json(RECORDS), table("a.json")),
        "xlsx": (write_xlsx(folder / "a.xlsx", RECORDS).read_bytes(), table("a.xlsx")),
        "parquet": (write_parquet(folder / "a.parquet", RECORDS).read_bytes(), table("a.parquet")),
        "label": (b"[{'start': 0, 'a': ['x' 'y']}, 1.5]", of_text(lambda text: as_text(unpacked(text)))),
        "disguise": (
            "ｙоu🤮 €5 a\u200bb 👩\u200d🚀".encode(),
            of_text(lambda text: NORMALIZER.normalize(text, "🤮".__eq__)),
        ),
        "settings": (
            (CHECKOUT / "tasks/nli/r1/setup_config.json").read_bytes(),
            from_file(folder / "setup_config.json", RoundConfig.load),
        ),
        "gates": (as_json({"gates": [gate]}), from_file(round.directory / "gates.json", lambda _: read_gates(round))),
        "lock": (as_json(lock), from_file(round.directory / "round.lock", lambda _: Lock.find(round.directory))),
        "history": (
            as_json({"format": 1, "action": "promote", "subject": "t/r1", "breaks": ["a"]}),
            from_file(folder / "history.jsonl", read_events),
        ),
        "documents": (
            as_json({"id": 1, "text": "Paris", "metadata": {"aliases": ["a"]}}),
            from_file(folder / "d", read_documents),
        ),
        "properties": (
            b"inference_address=http://[::1]:80\ngrpc_inference_port : 7\\\n 0\n",
            from_file(folder / "config.properties", lambda path: listeners(parse_properties(path))),
        ),
    }


def _canonical(body):
    check_signable(body)
    signing.canonical(body)


def faults(name, content, parse, seeds):
    """By the place that raised, the first input that gave another error than one of ours."""
    found = {}
    for seed in seeds:
        given = mutated(content, random.Random(f"{name} {seed}"))
        try:
            with redirect_stderr(io.StringIO()):
                parse(given)
        except RoundserveError:
            pass
        except Exception as error:
            ours = [each for each in traceback.extract_tb(error.__traceback__) if "/shared/" in each.filename][-1]
            found.setdefault(f"{type(error).__name__} in {Path(ours.filename).name}:{ours.lineno}", (seed, error))
    return found


def _for(seconds, tried):
    deadline = time.monotonic() + seconds
    for seed in count():
        if time.monotonic() > deadline:
            return
        tried.append(seed)
        yield seed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        targets, is_clean = parsers(Path(scratch)), True
        for name, (content, parse) in targets.items():
            seconds, tried = float(sys.argv[1] if sys.argv[1:] else 180) / len(targets), []
            found = faults(name, content, parse, _for(seconds, tried))
            print(f"{name}: {len(tried):,} inputs, {len(found)} faults", flush=True)
            for place, (seed, error) in found.items():
                is_clean = False
                print(f"  {place}, with seed {seed}: {str(error)[:150]!r}")
    sys.exit(not is_clean)
