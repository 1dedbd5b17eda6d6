"""What is looked up for a mention: its name, the words around it, and the longer names that its text gives."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from .mentions import Mention, Span
from .names import parts_of, plain_words
from .sentences import Sentences

_Name: TypeAlias = tuple[str, ...]

_CONTEXT_WORDS = 16
"""On each side of a mention."""
_MOST_CHARACTERS = 400
"""Of a name, and on each side of its start. A word can be as long as the text."""
_MOST_LONGER_NAMES = 4
_USUAL_KINDS = {
    "person": ("PER", "PERSON"),
    "place": ("LOC", "GPE", "LOCATION"),
    "organization": ("ORG", "ORGANIZATION"),
    "adjective": ("MISC", "NORP"),  # mostly such as "French"
}


@dataclass
class Cluster:
    """Mentions that get one link."""

    name: str
    kind: str
    context: str
    """The words around the first mention by this name."""
    start: int
    """Of that mention, in `context`."""
    mentions: list[Mention] = field(default_factory=list)
    longer_names: list[str] = field(default_factory=list)
    """Other names in the text, of the same kind, that this one may be short for."""
    full_name: str | None = None
    """Of a person in the text, if this name is its first or last word."""


def usual_kind(kind: str) -> str | None:
    """For the names that token classifiers commonly give to kinds."""
    return next((usual for usual, names in _USUAL_KINDS.items() if kind in names), None)


def one_by_one(text: str, words: Sequence[Span], mentions: Sequence[Mention]) -> list[Cluster]:
    """A cluster for each mention, with its own context, and what the rest of the text says of its name."""
    sentences = Sentences(text, words, mentions)
    return [
        Cluster(
            mention.text[:_MOST_CHARACTERS],
            mention.kind,
            *_context(text, words, mention, sentences.around(mention)),
            [mention],
            group.longer_names,
            None if _name_of(mention) == plain_words(group.name) else group.name,
        )
        for group in find_clusters(text, words, mentions)
        for mention in group.mentions
    ]


def find_clusters(text: str, words: Sequence[Span], mentions: Sequence[Mention]) -> list[Cluster]:
    """A cluster for each name and kind."""
    clusters: dict[tuple[_Name, str], Cluster] = {}
    people = _people(mentions)
    for mention in mentions:
        # The classifier often takes a surname for a company. A place of that name is more likely another thing.
        lead = mention if usual_kind(mention.kind) == "place" else people.get(_name_of(mention), mention)
        key = (_name_of(lead), lead.kind)
        if key not in clusters:
            context = _context(text, words, lead, (0, len(words)))
            clusters[key] = Cluster(lead.text[:_MOST_CHARACTERS], lead.kind, *context)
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
    named = ((_name_of(each), each) for each in mentions if usual_kind(each.kind) == "person")
    full = [(name, each) for name, each in named if len(name) > 1]
    first_names = {name[:1]: mention for name, mention in reversed(full)}
    return first_names | {name[-1:]: mention for name, mention in reversed(full)}


def _short_forms(name: _Name) -> Iterator[_Name]:
    yield from parts_of(name)
    if len(name) > 1:
        yield ("".join(word[0] for word in name),)
        yield ("".join(word[0] for word in name if word not in ("of", "and", "for", "the", "&")),)


def _context(text: str, words: Sequence[Span], mention: Mention, within: Span) -> tuple[str, int]:
    around = words[max(mention.first - _CONTEXT_WORDS, within[0]) : min(mention.last + _CONTEXT_WORDS, within[1])]
    start = max(around[0][0], mention.start - _MOST_CHARACTERS)
    return text[start : min(around[-1][1], mention.start + _MOST_CHARACTERS)], mention.start - start
