"""The tiny rounds that every host serves."""

import json

from shared.build.rounds import build
from tests.support.projects import add_round

LIMITS = {"body_bytes": 8000, "nesting": 6, "characters": 1000, "texts": 8, "tokens": 200}
MAX_LENGTH = 64
SECRET, NLI_SECRET = "a-secret-for-every-round-of-the-suite", "a-secret-for-the-nli-round-alone-é"
VARIABLES = {"ROUNDSERVE_SECRET": SECRET, "ROUNDSERVE_SECRET_NLI_R1": NLI_SECRET}
EXPLAINED = ("sentiment/r2", "qa/r1")
"""Only these are asked for insights, since each process that gives one must load transformers."""

PUBLIC = {"signature": "ed25519"}
NLI_LABELS = ["entailment", "neutral", "contradiction"]
PROMPT = "where is: "
DOCUMENTS = [
    {"id": 1, "text": "Blue Shed", "metadata": {"definition": "a shed", "aliases": ["the shed"]}},
    {"id": 2, "text": "Pebble", "metadata": {"definition": "a cat"}},
    {"id": 3, "text": "Tea Time", "metadata": {}},
]
EXAMPLES = {
    "sentiment": {"hypothesis": "It is a good day"},
    "nli": {"context": "All the cups are blue.", "hypothesis": "No cup is blue."},
    "qa": {"context": "The key is in the shed.", "hypothesis": "Where is the key?"},
    "embed": {"sentences": ["The soup was cold."]},
    "entities": {"text": "Pebble is in the Blue Shed."},
    "rerank": {"query": "Where is the key?", "documents": ["The soup was cold.", "The key is in the shed."]},
    "topics": {"text": "The soup was cold.", "candidate_labels": ["soup", "film"]},
    "ner": {"text": "Pebble is in the Blue Shed."},
    "sparse": {"sentences": ["The soup was cold."], "receipt": True},
}
OCCLUDED = {"insight": True, "method": "occlusion", "receipt": True}
RECEIPTS = [
    ("hs", {"inputs": ["tea", "the soup"], "receipt": True}),
    ("hs", EXAMPLES["sentiment"] | OCCLUDED),
    ("nli", {"inputs": {"text": "tea", "text_pair": "soup"}, "receipt": True}),
    *((task, EXAMPLES[task] | OCCLUDED) for task in ("qa", "rerank", "topics", "ner")),
    ("embed", {"sentences": ["tea", "the soup"] * 3, "crid": 7, "receipt": True}),
    ("entities", EXAMPLES["entities"] | {"receipt": True}),
    ("rerank", {"inputs": [{"text": "tea", "text_pair": "soup"}], "receipt": True}),
    ("topics", {"inputs": "tea", "parameters": {"candidate_labels": ["soup", "film"]}, "receipt": True}),
    ("ner", {"inputs": [EXAMPLES["ner"]["text"]], "receipt": True}),
    ("sparse", EXAMPLES["sparse"] | {"return_tokens": True}),
    ("sparse", {"inputs": "tea", "receipt": True}),
]
"""Requests to each task's r1, whose replies are signed only because they ask."""


def build_rounds(project, checkpoint):
    """Returns the checkpoint of each round."""
    (project.root / "documents.jsonl").write_text("\n".join(map(json.dumps, DOCUMENTS)))
    encoder = checkpoint("bert", "hidden")
    linker = {"retriever": str(encoder), "reader": str(checkpoint("bert", labels=("score",))), "min_score": -1000}
    rounds = {
        "sentiment/r1": (checkpoint("bert", seed=1), {"signature": "dynabench-sha1"}),
        "sentiment/r2": (checkpoint("bert"), {}),
        "nli/r1": (
            checkpoint("roberta", labels=("CONTRADICTION", "ENTAILMENT", "NEUTRAL")),
            {"mode": "nli", "my_task_id": 1, "labels": NLI_LABELS},
        ),
        "hs/r1": (
            checkpoint("bert", labels=("not-hateful", "hateful")),
            {"attributes": {"TOXICITY": "hateful"}, **PUBLIC},
        ),
        "qa/r1": (checkpoint("bert", "span"), {"mode": "question_answering", "my_task_id": 2}),
        "embed/r1": (encoder, {"mode": "embedding", "my_task_id": 20, "prompts": {"query": PROMPT}, **PUBLIC}),
        "entities/r1": (
            checkpoint("bert", "token", ("O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG", "I-ORG")),
            {"mode": "entity_linking", "my_task_id": 21, **linker},
        ),
        "rerank/r1": (checkpoint("bert", labels=("score",)), {"mode": "rerank"}),
        "topics/r1": (checkpoint("bert", labels=tuple(NLI_LABELS)), {"mode": "zero_shot"}),
        "ner/r1": (checkpoint("bert", "token", ("O", "B-PER", "I-PER")), {"mode": "token_classification"}),
        "sparse/r1": (checkpoint("bert", "masked"), {"mode": "sparse_embedding"}),
    }
    for name, (source, keys) in rounds.items():
        keys["normalize_text"] = not name.startswith(("sentiment", "nli"))
        build(add_round(project, name, source, limits=LIMITS, max_length=MAX_LENGTH, **keys))
    return {name: source for name, (source, _) in rounds.items()}
