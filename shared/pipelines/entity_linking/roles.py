"""What a mention's own sentence says of it, where a person shares its name with something else.

A token classifier that has met the country Jordan takes every Jordan in the text for a place, whatever that one does.
So it reads the sentence alone, and again with a name that it has never seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...models.model import Model
from ..activations import Doubles, softmax
from .clusters import Cluster, usual_kind
from .mentions import kinds_in, split

_STRANGER = "Tarvon"


@dataclass(frozen=True)
class Role:
    kind: str | None
    """One of the usual kinds."""
    personhood: float
    """The probability that a stranger in the mention's place is a person."""


def read_roles(model: Model, clusters: Sequence[Cluster]) -> list[Role]:
    kinds = [next(map(usual_kind, kinds_in([tag])), None) for tag in model.spec.labels]
    places = [each for each in clusters if usual_kind(each.kind) == "place"]
    alone = iter(_tags_of(model, [(each, each.name) for each in places]))
    return [
        Role(
            (kinds[next(alone).argmax()] or "place") if usual_kind(each.kind) == "place" else usual_kind(each.kind),
            float(hidden[[kind == "person" for kind in kinds]].sum()),
        )
        for each, hidden in zip(clusters, _tags_of(model, [(each, _STRANGER) for each in clusters]), strict=True)
    ]


def _tags_of(model: Model, named: Sequence[tuple[Cluster, str]]) -> list[Doubles]:
    """Each tag's probability, for a name in the place of its cluster's own. All are 0 if the model reads too little."""
    texts = [each.context[: each.start] + name + each.context[each.start + len(each.name) :] for each, name in named]
    inputs = [model.tokenizer.assemble(split(model.tokenizer, text)) for text in texts]
    found = []
    for (cluster, _), tokens, logits in zip(named, inputs, model.run(inputs), strict=True):
        spans = zip(tokens.sources, tokens.offsets, logits, strict=True)
        first = next((row for source, (_, end), row in spans if source == 0 and end > cluster.start), None)
        found.append(np.zeros(len(model.spec.labels)) if first is None else softmax(first))
    return found
