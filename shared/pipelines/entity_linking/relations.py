"""The relations that a round looks for: a file of ``{"name", "templates", "subject", "object"}``, one a line."""

import re
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import orjson

from ... import schema
from ...errors import BuildError, ConfigError
from ...fields import kind_of
from ...schema import bounded
from .documents import lines_of

_SLOT = re.compile(r"\{(subject|object)\}")
_SHAPE = '{"name": "Born_In", "templates": ["{subject} was born in {object}."], "subject": ["PER"], "object": ["LOC"]}'
_LONGEST_TEMPLATE = 200


@dataclass(frozen=True)
class Relation:
    name: str
    templates: list[str]
    """Sentences that state it. One that follows from the text is enough."""
    subject: list[str] = field(default_factory=list)
    object: list[str] = field(default_factory=list)
    """The kinds of mention that may stand there, as the token classifier names them. Any kind, if empty."""
    threshold: float | None = bounded(None, least=0, most=1)

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise ConfigError("'name' is empty; it is the label of this relation's triplets")
        if not self.templates:
            raise ConfigError("'templates' is empty; give a sentence, such as '{subject} was born in {object}.'")
        for template in self.templates:
            if len(template) > _LONGEST_TEMPLATE:
                raise ConfigError(f"a template has {len(template):,} characters; keep it to {_LONGEST_TEMPLATE}")
            if sorted(_SLOT.findall(template)) != ["object", "subject"]:
                raise ConfigError(f"the template {template!r} must hold {{subject}} and {{object}}, once each")

    def allows(self, subject: str, object: str) -> bool:
        """Whether it can hold between mentions of these kinds."""
        return subject in (self.subject or [subject]) and object in (self.object or [object])

    def statements(self, subject: str, object: str) -> list[str]:
        names = {"subject": subject, "object": object}
        return [_SLOT.sub(lambda slot: names[slot[1]], template) for template in self.templates]


def read_relations(path: Path) -> list[Relation]:
    relations: dict[str, Relation] = {}
    for number, line in lines_of(path):
        try:
            relation = _parse(line)
            if relations.setdefault(relation.name, relation) is not relation:
                raise ConfigError(f"an earlier line has the name {relation.name!r}; put all its templates on one line")
        except ConfigError as error:
            raise ConfigError(f"{path} line {number}: {error}") from None
    if not relations:
        raise ConfigError(f"{path} holds no relations; write one a line, such as {_SHAPE}")
    return list(relations.values())


def _parse(line: str) -> Relation:
    advice = f"write one whole object a line, such as {_SHAPE}"
    try:
        row = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise ConfigError(f"not valid JSON at column {error.colno} ({error.msg}); {advice}") from None
    if not isinstance(row, dict):
        raise ConfigError(f"it holds {kind_of(row)}; {advice}")
    return schema.read(Relation, row)


def save_relations(path: Path, relations: Iterable[Relation]) -> None:
    path.write_bytes(b"".join(orjson.dumps(asdict(each)) + b"\n" for each in relations))


def check_kinds(relations: Iterable[Relation], kinds: Collection[str]) -> None:
    """A kind that the token classifier never gives would leave its relation silently unread."""
    for relation in relations:
        for kind in (*relation.subject, *relation.object):
            if kind not in kinds:
                raise BuildError(
                    f"the relation {relation.name!r} names the kind {kind!r}, which 'model_name' does not tag; "
                    f"choose from: {', '.join(sorted(kinds))}"
                )
