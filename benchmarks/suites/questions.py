"""Question answering: accuracy and speed beside eager transformers."""

import re
import string
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from statistics import fmean
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from .. import names
from ..arena import Arena
from ..contenders import roundserve
from ..data import chunks, read_rows
from ..results import Answers
from ..workloads import download

_CHECKPOINT = "distilbert/distilbert-base-cased-distilled-squad"
_EAGER = "eager transformers"
_WINDOW, _STRIDE, _BEST, _LONGEST_ANSWER = 384, 128, 20, 30


def answers(arena: Arena) -> None:
    if not arena.among(names.each_of_ours(["fp32"])):
        return
    path = arena.data.file("questions")
    rows = read_rows(path, "context", "question", "answers")[: 10 if arena.quick else None]
    bodies = [{"context": row["context"], "question": row["question"]} for row in rows]
    arena.stop()
    eager, name = _Eager(), names.ours("fp32", names.FASTAPI)
    eager.answer(**bodies[0])
    ours = roundserve.serve(name, roundserve.project_for("qa", "fp32", keep=arena.keep_archives), "qa", bodies[0])
    found: dict[str, list[str]] = defaultdict(list)
    seconds: dict[str, float] = defaultdict(float)
    with closing(ours.program):
        ours.program.settle()
        for block in chunks(bodies, 10):
            with arena.turn(None):
                started = time.perf_counter()
                found[_EAGER] += [eager.answer(**body) for body in block]
                seconds[_EAGER] += time.perf_counter() - started
            for label, clients in ((name, 1), (f"{name}, ten at once", 10)):
                with arena.turn(ours):
                    replies = ours.post(block, clients)
                found[label] += [reply.body["text"] for reply in replies]
                seconds[label] += max(reply.received for reply in replies) - replies[0].sent
    arena.findings.notes.append(f"{_CHECKPOINT} on {path.name}: {len(rows)} questions, in alternating blocks of ten.")
    for label, texts in found.items():
        scores = [score(text, [each["text"] for each in row["answers"]]) for text, row in zip(texts, rows, strict=True)]
        exact, f1 = map(fmean, zip(*scores, strict=True))
        row = Answers(label, exact, f1, 1000 * seconds[label] / len(rows), seconds[_EAGER] / seconds[label])
        arena.findings.rows.append(row)


def score(found: str, accepted: Sequence[str]) -> tuple[float, float]:
    """SQuAD's exact match and word F1. roundserve has its own, which is not trusted to mark its own answers."""

    def words(text: str) -> list[str]:
        return re.sub(r"\b(a|an|the)\b", " ", re.sub(f"[{re.escape(string.punctuation)}]", "", text.lower())).split()

    ours, theirs = words(found), [words(answer) for answer in accepted]
    f1 = max(2 * (Counter(ours) & Counter(each)).total() / (len(ours) + len(each) or 1) for each in theirs)
    return float(ours in theirs), f1


class _Eager:
    """As in transformers' examples: overlapping windows, then the best of the n best starts and ends."""

    def __init__(self) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(download(_CHECKPOINT))
        self._model = AutoModelForQuestionAnswering.from_pretrained(download(_CHECKPOINT)).eval()

    def answer(self, context: str, question: str) -> str:
        options = {"truncation": "only_second", "max_length": _WINDOW, "stride": _STRIDE, "padding": True}
        options |= {"return_overflowing_tokens": True, "return_offsets_mapping": True, "return_tensors": "pt"}
        inputs = self._tokenizer(question, context, **options)
        with torch.inference_mode():
            output = self._model(inputs["input_ids"], inputs["attention_mask"])
        spans = []
        for window, offsets in enumerate(inputs["offset_mapping"].tolist()):
            sources = inputs.sequence_ids(window)
            starts, ends = (_best(logits[window], sources) for logits in (output.start_logits, output.end_logits))
            spans += [
                (start_logit + end_logit, context[offsets[start][0] : offsets[end][1]])
                for start_logit, start in starts
                for end_logit, end in ends
                if 0 <= end - start < _LONGEST_ANSWER
            ]
        return max(spans, default=(0, ""))[1]


def _best(logits: torch.Tensor, sources: Sequence[int | None]) -> list[tuple[float, int]]:
    """The highest logits that lie in the passage, each with its position."""
    values, positions = logits.topk(min(_BEST, len(logits)))
    return [(value, at) for value, at in zip(values.tolist(), positions.tolist(), strict=True) if sources[at] == 1]
