"""Grouping the mentions of a text that stand for one thing, so that it is looked up once and linked alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from .mentions import Mention, Span
from .names import parts_of, plain_words

_Name: TypeAlias = tuple[str, ...]

_CONTEXT_WORDS = 16
"""On each side of a mention."""
_MOST_CHARACTERS = 400
"""Of a name, and on each side of its start. A word can be as long as the text."""
_MOST_LONGER_NAMES = 4
_PERSONS, _PLACES = ("PER", "PERSON"), ("LOC", "GPE", "LOCATION")


@dataclass
class Cluster:
    name: str
    kind: str
    context: str
    """The words around the first mention by this name."""
    mentions: list[Mention] = field(default_factory=list)
    longer_names: list[str] = field(default_factory=list)
    """Other names in the text, of the same kind, that this one may be short for."""


def find_clusters(text: str, words: Sequence[Span], mentions: Sequence[Mention]) -> list[Cluster]:
    clusters: dict[tuple[_Name, str], Cluster] = {}
    people = _people(mentions)
    for mention in mentions:
        # The classifier often takes a surname for a company. A place of that name is more likely another thing.
        lead = mention if mention.kind in _PLACES else people.get(_name_of(mention), mention)
        key = (_name_of(lead), lead.kind)
        if key not in clusters:
            clusters[key] = Cluster(lead.text[:_MOST_CHARACTERS], lead.kind, _context(text, words, lead))
        clusters[key].mentions.append(mention)
    longer: dict[tuple[_Name, str], list[str]] = defaultdict(list)
    for (name, kind), cluster in clusters.items():
        for short in set(_short_forms(name)):
            longer[short, kind].append(cluster.name)
    for key, cluster in clusters.items():
        cluster.longer_names = longer[key][:_MOST_LONGER_NAMES]
    return list(clusters.values())


def _name_of(mention: Mention) -> _Name:
    """Cut first, since normalising a long run of accents takes quadratic time."""
    return plain_words(mention.text[:_MOST_CHARACTERS])


def _people(mentions: Sequence[Mention]) -> dict[_Name, Mention]:
    """Writers give a person's name in full once, and then its last or first word. A surname has the first claim."""
    full = [(name, each) for each in mentions if each.kind in _PERSONS and len(name := _name_of(each)) > 1]
    first_names = {name[:1]: mention for name, mention in reversed(full)}
    return first_names | {name[-1:]: mention for name, mention in reversed(full)}


def _short_forms(name: _Name) -> Iterator[_Name]:
    yield from parts_of(name)
    if len(name) > 1:
        yield ("".join(word[0] for word in name),)
        yield ("".join(word[0] for word in name if word not in ("of", "and", "for", "the", "&")),)


def _context(text: str, words: Sequence[Span], mention: Mention) -> str:
    around = words[max(mention.first - _CONTEXT_WORDS, 0) : mention.last + _CONTEXT_WORDS]
    start = max(around[0][0], mention.start - _MOST_CHARACTERS)
    return text[start : min(around[-1][1], mention.start + _MOST_CHARACTERS)]
