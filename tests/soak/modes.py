"""The other modes, precisions and routes, for the long form. Load must not change what a request gets when alone."""

import json
import math
import random

from shared import verify
from shared.local.service import open_service
from tests.support.checkpoints import save_checkpoint
from tests.support.projects import add_round, ask

from .traffic import Call

_RECEIPT = ("id", "issued_at", "key_id", "signed")
_TEXTS = 25
_LABELS = ["soup", "film", "cat"]
_REQUESTS = [
    ("qa", "", lambda text: {"question": "where is the key", "context": text}),
    ("rerank", "", lambda text: {"query": text, "documents": _LABELS}),
    ("rerank", "rerank", lambda text: {"query": text, "texts": _LABELS}),
    ("rerank", "v2/rerank", lambda text: {"query": text, "documents": _LABELS, "top_n": 2}),
    ("topics", "", lambda text: {"text": text, "candidate_labels": _LABELS}),
    ("ner", "", lambda text: {"text": text}),
    ("ner", "hf", lambda text: {"inputs": text}),
    ("sparse", "", lambda text: {"sentences": [text], "max_active_dims": 8, "receipt": True}),
    ("entities", "", lambda text: {"text": text}),
    ("embed", "embed", lambda text: {"inputs": [text]}),
    ("embed", "v1/embeddings", lambda text: {"input": text}),
    ("int8", "", lambda text: {"text": text.replace("o", "о") + "🤮"}),
    ("int8", "v1/moderations", lambda text: {"input": text}),
    ("checked", "", lambda text: {"text": text}),
    ("checked", "predict", lambda text: {"inputs": text}),
    ("checked", "", lambda text: {"text": text, "insight": True, "method": "occlusion"}),
    ("bf16", "", lambda text: {"text": text}),
    ("bf16", "model/single_evaluation", lambda text: {"statement": text}),
    (
        "bf16",
        "v1alpha1/comments:analyze",
        lambda text: {"comment": {"text": text}, "requestedAttributes": {"POSITIVE": {}}},
    ),
]


def add_rounds(project, models):
    def saved(name, *kind):
        return save_checkpoint(project.root / "models" / name, "bert", *kind)

    tagger, reader = saved("ner", "token", ("O", "B-PER", "I-PER")), saved("rerank", "sequence", ("score",))
    (project.root / "documents.jsonl").write_text("".join(json.dumps({"text": each}) + "\n" for each in _LABELS))
    rounded = {"min_agreement": 0, "thresholds": {"negative": 0.5}}
    rounds = {
        "qa": (saved("qa", "span"), {"mode": "question_answering"}),
        "rerank": (reader, {"mode": "rerank"}),
        "topics": (saved("topics", "sequence", ("entailment", "contradiction")), {"mode": "zero_shot"}),
        "ner": (tagger, {"mode": "token_classification"}),
        "sparse": (saved("sparse", "masked"), {"mode": "sparse_embedding"}),
        "entities": (tagger, {"mode": "entity_linking", "retriever": str(models["embed"]), "reader": str(reader)}),
        "int8": (models["sentiment"], {"precision": "int8", "normalize_text": True, **rounded}),
        "checked": (models["sentiment"], {"precision": "int8-checked", "signature": "ed25519", **rounded}),
        "bf16": (models["sentiment"], {"precision": "bf16", **rounded}),
    }
    for task, (model, keys) in rounds.items():
        add_round(project, f"{task}/r1", model, **keys)


class OtherModes:
    def __init__(self, project, texts):
        """Asks each archive alone, in this process. The tests of each mode hold those answers to transformers."""
        services = {task: open_service(project.round(task).archive) for task in {each[0] for each in _REQUESTS}}
        asked = [(task, path, request(text)) for task, path, request in _REQUESTS for text in texts[:_TEXTS]]
        self._cases = [(task, path, body, ask(services[task], body, path=path)) for task, path, body in asked]

    def __call__(self, number):
        task, path, body, alone = random.Random(number).choice(self._cases)
        body = body | ({"id": number} if "signed" in alone else {})

        def check(reply):
            if "signed" in alone:
                verify(body, reply, task=task, round_id=1)
            assert _is_same(reply, alone), (task, path, reply, alone)

        kind = "insight" if body.get("insight") else "other"
        return Call(kind, f"/predictions/{task}/r1/{path}".removesuffix("/"), body, check)


def _is_same(found, alone):
    if isinstance(alone, dict):
        return found.keys() == alone.keys() and all(_is_same(found[key], alone[key]) for key in alone.keys() - _RECEIPT)
    if isinstance(alone, list):
        return len(found) == len(alone) and all(map(_is_same, found, alone))
    return math.isclose(found, alone, abs_tol=1e-4) if isinstance(alone, float) else found == alone
