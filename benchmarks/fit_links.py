"""Fits the weights that entity linking gives its evidence, and prints them for ``entity_linking/weights.py``.

    python -m benchmarks.fit_links archives/entities-r1.mar articles.jsonl ...

The archive's documents need a ``wikidata_id``, and the articles ``mentions`` as the entities suite reads them. An
article that is marked only in part says where under ``evaluation_span``.
"""

import json
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shared.pipelines.entity_linking.evidence import Evidence
from shared.pipelines.entity_linking.pipeline import EntityLinking
from shared.pipelines.entity_linking.weights import UNFITTED

from .data import read_rows
from .linker import accuracy, opened
from .processes import say
from .suites.entities import Link, gold_links, marked_part

_START = UNFITTED | {
    "a person in a person's role": 3.0,
    "a thing in a person's role": -6.0,
    "a person in a thing's role": -3.0,
    "person as country": -2.0,
    "person as place": -2.0,
}
"""News has few names that a person shares with a place, so these weights need a start other than 0."""
_PULL = 1.0
"""Of each weight towards its start. The articles are few, and what they do not show should stay as it was."""
_LENIENCE = 0.5
"""Added to the bias. For F1, a link is worth making at odds somewhat under even."""
_FOLDS = 6
_NEWTON_STEPS = 25


@dataclass(frozen=True)
class Choice:
    """Among one mention's candidates, and none."""

    links: list[Link]
    evidence: list[Evidence]
    right: list[bool]
    share: float
    """How much it counts in the fit."""


def choices_in(linker: EntityLinking, article: Mapping[str, Any]) -> list[Choice]:
    job, gold = linker.parse(article["text"], False), gold_links(article)
    (links,) = linker.link(job, linker.model.run(job.inputs))
    marked = {(each["start"], each["end"]) for each in article["mentions"] if each.get("parent") is None}
    repeats, choices = Counter(link.cluster.name for link in links), []
    for link in links:
        start, end = link.cluster.mentions[0].start, link.cluster.mentions[0].end
        if link.evidence and start in (counted := marked_part(article)) and end in counted:
            own = [(start, end, document.metadata["wikidata_id"]) for document, _ in link.evidence]
            # A mention with other ends than the marked one is wrong whatever its link, so it teaches nothing.
            is_cut = (start, end) not in marked and any(left < end and start < right for left, right in marked)
            share = 0 if is_cut else repeats[link.cluster.name] ** -0.5
            choices.append(Choice(own, [each for _, each in link.evidence], [each in gold for each in own], share))
    return choices


def fit(choices: Sequence[Choice], start: Mapping[str, float], pull: float = _PULL) -> dict[str, float]:
    """A conditional logit by Newton's method: a softmax over each mention's candidates and none, whose score is 0."""
    names = sorted({name for choice in choices for each in choice.evidence for name in each})
    tables = [np.array([[each.get(name, 0) for name in names] for each in one.evidence], float) for one in choices]
    prior, weights = np.array([start.get(name, 0.0) for name in names]), np.zeros(len(names))
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = pull * (weights - prior), pull * np.eye(len(names))
        for choice, table in zip(choices, tables, strict=True):
            odds = np.exp(table @ weights)
            shares = odds / (1 + odds.sum())
            mean = shares @ table
            gradient += choice.share * (mean - np.array(choice.right) @ table)
            hessian += choice.share * (table.T * shares @ table - np.outer(mean, mean))
        step = np.linalg.solve(hessian, gradient)
        weights -= step / max(1, np.abs(step).max())  # a whole step from far away overshoots
    return dict(zip(names, weights.tolist(), strict=True))


def weights_for(articles: Sequence[Sequence[Choice]]) -> dict[str, float]:
    weights = fit([choice for own in articles for choice in own], _START)
    return {name: round(weight + _LENIENCE * (name == "bias"), 2) for name, weight in weights.items()}


def chosen(choices: Sequence[Choice], weights: Mapping[str, float]) -> set[Link]:
    links = set()
    for choice in choices:
        scores = [sum(value * weights.get(name, 0) for name, value in each.items()) for each in choice.evidence]
        if max(scores) >= 0:
            links.add(choice.links[scores.index(max(scores))])
    return links


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.fit_links", description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("articles", type=Path, nargs="+")
    arguments = parser.parse_args()
    rows = [(path, row) for path in arguments.articles for row in read_rows(path, "text", "mentions")]
    with opened(arguments.archive) as linker:
        articles = [choices_in(linker, row) for _, row in rows]
    folds = [weights_for([own for at, own in enumerate(articles) if at % _FOLDS != fold]) for fold in range(_FOLDS)]
    found = [(path, gold_links(row), chosen(articles[at], folds[at % _FOLDS])) for at, (path, row) in enumerate(rows)]
    for path in arguments.articles:
        say(f"{path.name}, cross-validated: {accuracy((true, own) for where, true, own in found if where == path)}")
    print(json.dumps(weights_for(articles), indent=4))


if __name__ == "__main__":
    main()
