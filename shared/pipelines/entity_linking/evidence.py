"""The numbers that speak for or against linking a mention to a candidate. `weights` says what each is worth."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from .clusters import Cluster, usual_kind
from .names import Match, plain_words
from .retriever import Candidate
from .roles import Role

Evidence: TypeAlias = dict[str, float]

_UNRELATED_LOGIT = -10.0
"""About what an MS MARCO cross-encoder gives two texts that have nothing in common."""


def is_contested(candidates: Sequence[Candidate]) -> bool:
    """Between a person and something else."""
    return {each.sorts.get("person", 0) > 0.5 for each in candidates} == {True, False}


def gather(
    cluster: Cluster, candidates: Sequence[Candidate], logits: Sequence[float], role: Role | None
) -> list[Evidence]:
    """For each candidate, given the reader's logit for it. Only a contested cluster has a `role`."""
    kind, is_one_word = role.kind if role else usual_kind(cluster.kind), len(plain_words(cluster.name)) == 1
    # The better known a thing is, the more names it has.
    fames = [math.log(len(each.document.names)) for each in candidates]
    most_fame, best_match = max(fames, default=0), max((each.match.strength for each in candidates), default=0)
    return [
        {
            "bias": 1,
            f"match {each.match.name.lower()}": 1,
            "outmatched": each.match.strength < best_match,
            "namesakes": math.log(each.namesakes) / 2 if each.match is Match.PART else 0,
            "not the full name": cluster.full_name is not None and not each.bears_full_name,
            "one name of a person": kind == "person" and is_one_word and not each.bears_full_name,
            "adjective": kind == "adjective",
            "reader": (logit - _UNRELATED_LOGIT) / 10,
            "similarity": each.similarity,
            "topic": 2 * each.topic,
            "fame": fame,
            "fame among rivals": fame - most_fame,
            **(_by_role(role.personhood, each.sorts["person"]) if role else {}),
            **{f"{kind} as {sort}": share for sort, share in each.sorts.items() if kind},
        }
        for each, logit, fame in zip(candidates, logits, fames, strict=True)
    ]


def _by_role(personhood: float, person: float) -> Evidence:
    return {
        "a person in a person's role": personhood * person,
        "a thing in a person's role": personhood * (1 - person),
        "a person in a thing's role": (1 - personhood) * person,
    }
