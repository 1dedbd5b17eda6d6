"""Reads relations with an entailment model: does a sentence imply a relation's template, filled with two names?

The method is that of Sainz et al. 2021, "Label Verbalization and Entailment for Effective Zero- and Few-Shot
Relation Extraction".
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

from ...errors import BuildError
from ...models.cancellation import raise_if_cancelled
from ...models.model import Model
from ..activations import softmax
from .mentions import Mention
from .pairs import Pair
from .relations import Relation

_PAIRS_AT_ONCE = 64
"""So that the memory does not grow with the request."""


@dataclass(frozen=True)
class Triplet:
    subject: Mention
    relation: Relation
    object: Mention
    confidence: float


def entailment_column(labels: list[str]) -> int:
    found = [index for index, label in enumerate(labels) if label.casefold().startswith("entail")]
    if len(found) != 1 or len(labels) < 2:
        raise BuildError(
            f"'relation_reader' must be an entailment model, with a label named entailment; this one has {labels}"
        )
    return found[0]


class RelationReader:
    def __init__(self, model: Model, relations: Sequence[Relation], kinds: Collection[str], threshold: float) -> None:
        self._model, self._column, self._threshold = model, entailment_column(model.spec.labels), threshold
        self.relations = relations
        self.most_statements = max(
            sum(len(each.templates) * (each.allows(one, other) + each.allows(other, one)) for each in relations)
            for one, other in combinations_with_replacement(kinds, 2)
        )
        """That one pair of mentions can take, whatever their kinds."""

    def read(self, pairs: Sequence[Pair], threshold: float | None) -> list[Triplet]:
        """A `threshold` holds for every relation, in place of its own and the round's."""
        triplets = []
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            raise_if_cancelled()
            for each in self._likeliest(pairs[start : start + _PAIRS_AT_ONCE]):
                least = next(one for one in (threshold, each.relation.threshold, self._threshold) if one is not None)
                if each.confidence >= least:
                    triplets.append(each)
        return triplets

    def _likeliest(self, pairs: Sequence[Pair]) -> Iterator[Triplet]:
        """For each pair and relation, one direction: an entailment model often accepts a statement backwards too."""
        asked = [(relation, ways) for pair in pairs for relation in self.relations if (ways := _ways(pair, relation))]
        inputs = list(dict.fromkeys(texts for _, ways in asked for texts in ways))
        outputs = self._model.run(self._model.tokenizer.encode_all(inputs))
        scores = {texts: float(softmax(logits)[self._column]) for texts, logits in zip(inputs, outputs, strict=True)}
        for relation, ways in asked:
            best = max(ways, key=scores.__getitem__)
            subject, object = ways[best]
            yield Triplet(subject, relation, object, scores[best])


def _ways(pair: Pair, relation: Relation) -> dict[tuple[str, str], tuple[Mention, Mention]]:
    """Each premise and hypothesis that would show the relation, with its subject and object."""
    return {
        (pair.sentence, statement): (subject, object)
        for subject, object in ((pair.first, pair.second), (pair.second, pair.first))
        if relation.allows(subject.kind, object.kind)
        for statement in relation.statements(subject.text, object.text)
    }
