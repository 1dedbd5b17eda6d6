"""Scoring question answering, by SQuAD's exact match and F1."""

from typing import Any

from ..activations import Doubles
from ..metrics import Metrics
from ..scorer import Prediction, Scorer, TextColumns, Verdict, as_text, bad_label, unpacked
from . import squad

_PASSAGES = ("context", "passage", "paragraph")
QUESTIONS = (TextColumns(("question", "query"), _PASSAGES), TextColumns(("hypothesis",), _PASSAGES))
_NO_ANSWER = "(no answer)"


class Answers(Scorer):
    verdict_columns = ("exact", "f1")
    drift_name = "change in the answer's probability"
    prediction_columns = ("prediction", "start", "end", "prob")
    plotted_name = "probability of its answer"

    def request(self, texts: list[str]) -> Any:
        return {"context": texts[0], "question": texts[1]}

    def read(self, reply: Any) -> Prediction:
        cells = {"prediction": reply["text"], "start": reply["start"], "end": reply["end"]}
        cells["prob"] = round(reply["prob"], 6)
        return Prediction(cells, reply["text"] or _NO_ANSWER, [reply["prob"]], reply["truncated"])

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        accepted = _accepted(label) or [""]  # as in SQuAD 2, an empty list says that there is no answer
        result = squad.evaluate(prediction.cells["prediction"], accepted)
        f1, exact = result["eval_f1"], result["eval_exact"]
        cells = {"exact": bool(exact), "f1": round(f1, 6)}
        return Verdict((f1, exact), accepted[0] or _NO_ANSWER, f1, cells, f1 < 1, prediction.values[0])

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        return dict(zip(["F1", "exact match"], (counts @ outcomes / counts.sum()).tolist(), strict=True))


def _accepted(label: Any) -> list[str]:
    """From a text, a list of them, SQuAD's ``[{"text": ...}]``, or the hub's ``{"text": [...]}``."""
    label = unpacked(label)
    if isinstance(label, list):
        return [answer for each in label for answer in _accepted(each)]
    if isinstance(label, dict):
        if "text" not in label:
            raise bad_label(label, 'an answer, a list of answers, or an object with "text"')
        return _accepted(label["text"])
    return [as_text(label)]
