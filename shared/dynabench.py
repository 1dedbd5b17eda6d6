"""The signature that a deployed Dynabench checks, for rounds that opt in.

It is a plain SHA-1 of joined strings: not an HMAC, and ambiguous (task 1 round 12 signs as
task 11 round 2). It covers the prediction and the texts only.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from .fields import name_used

SCHEME = "dynabench-sha1"
_MARGIN = 1e-12


def off_the_ends(probability: float) -> float:
    """A browser writes 1.0 as 1, and Dynabench would then hash another string."""
    return min(max(probability, _MARGIN), 1 - _MARGIN)


def signature_of(request: Any, reply: Mapping[str, Any], secret: str, mode: str, *, stripped: bool = False) -> str:
    """Archives of the first release sign a question's texts `stripped`."""
    fields = {"hypothesis": request} if isinstance(request, str) else request
    if mode == "question_answering":
        prediction = f"{bool(reply.get('model_is_correct'))}|{reply['text']}"
        texts = [fields["context"], fields[name_used(fields, "hypothesis", "question")]]
        texts = [text.strip() for text in texts] if stripped else texts
    else:
        prediction = "|".join(map(str, reply["prob"]))
        texts = [fields[name_used(fields, "context", "premise")]] if mode == "nli" else []
        texts.append(fields[name_used(fields, "hypothesis", "text", "statement")])
    message = "".join([prediction, *texts, str(reply["task_id"]), str(reply["round_id"]), secret])
    return hashlib.sha1(message.encode()).hexdigest()
