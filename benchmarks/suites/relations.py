"""The starter's relations on sentences with known triplets, beside guesses from the kinds of the same mentions."""

from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from typing import Any

from shared.pipelines.entity_linking.mentions import Mention
from shared.pipelines.entity_linking.pipeline import EntityLinking
from shared.pipelines.entity_linking.relations import Relation, read_relations

from .. import names
from ..arena import Arena
from ..contenders import roundserve
from ..data import read_rows
from ..linker import accuracy, opened
from ..processes import CHECKOUT
from ..results import Triplets

Triplet = tuple[int, int, str, int, int]

_LIST = "relations.jsonl"
_PARTS = {"Even-numbered": slice(0, None, 2), "Odd-numbered": slice(1, None, 2)}


def triplets(arena: Arena) -> None:
    if not arena.among(names.each_of_ours(["fp32"])):
        return
    path = arena.data.file("relations")
    rows = read_rows(path, "text", "relations")[: 8 if arena.quick else None]
    relations = read_relations(CHECKOUT / "tasks/entities/r1" / _LIST)
    arena.stop()
    project = roundserve.project_for("entities", "fp32", keep=arena.keep_archives, more={"relations": _LIST})
    with opened(roundserve.archive_of(project, "entities")) as linker:
        found = [_by_each_method(linker, row["text"], relations) for row in rows]
    arena.findings.notes.append(f"The starter's models and relations on {path.name}.")
    for name, part in _PARTS.items():
        true = [_keys(row["relations"]) for row in rows[part]]
        for method in found[0]:
            pairs = zip(true, (each[method] for each in found[part]), strict=True)
            arena.findings.rows.append(Triplets(name, method, *accuracy(pairs)))


def _by_each_method(linker: EntityLinking, text: str, relations: Sequence[Relation]) -> dict[str, set[Triplet]]:
    job = linker.parse(text, False)
    (reply,) = linker.predict([job])
    assert isinstance(reply, dict)
    mentions = linker.mentions_in(job.passages[0], linker.model.run(job.inputs))
    return {
        "Entailment": _keys(reply["triplets"]),
        "Kinds, for every pair": from_kinds(combinations(mentions, 2), relations),
        "Kinds, for neighbours": from_kinds(pairwise(mentions), relations),
    }


def from_kinds(pairs: Iterable[tuple[Mention, Mention]], relations: Sequence[Relation]) -> set[Triplet]:
    """Each relation that the kinds allow. Where they allow both directions, the earlier mention is the subject."""
    found = set()
    for first, second in pairs:
        for relation in relations:
            for subject, other in ((first, second), (second, first)):
                if first.text.casefold() != second.text.casefold() and relation.allows(subject.kind, other.kind):
                    found.add((subject.start, subject.end, relation.name, other.start, other.end))
                    break
    return found


def _keys(listed: Iterable[Sequence[Any]]) -> set[Triplet]:
    return {(one[0], one[1], name, other[0], other[1]) for one, name, other, *_ in listed}
