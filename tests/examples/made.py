"""Exchanges for tests that need no model."""

from shared.examples.records import Exchange

LABELS = ["negative", "positive"]


def attempt(text="A dull plot.", label="negative", *, author="writer", said="positive", **changes):
    reply = {"labels": LABELS, "prob": [0.25, 0.75], "label": said}
    own = {"task": "sentiment", "round": 1, "mode": "sequence_classification", "source": "playground"}
    own |= {"request": {"hypothesis": text}, "reply": reply, "verified": True, "author": author, "label": label}
    return Exchange(**own | changes)


def traffic(text="A dull plot.", **changes):
    return attempt(text, None, **{"author": None, "source": "traffic", "verified": None} | changes)


def question(text, passage, label, *, said="", **changes):
    own = {"task": "qa", "mode": "question_answering", "reply": {"text": said}}
    return attempt(label=label, **own | {"request": {"context": passage, "hypothesis": text}} | changes)


def validated(store, exchange):
    example = store.save(exchange)
    for reviewer in ("first", "second"):
        example = store.review(example.id, reviewer, "agree")
    return example
