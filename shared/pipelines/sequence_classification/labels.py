"""A round's labels, and where each one's logit lies in the checkpoint's output."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ...errors import BuildError, InvalidField
from ...fields import quoted

_HARMLESS = re.compile(r"(not|non|no[ _-]).*|neutral|normal|ok|safe|clean|benign|ham", re.IGNORECASE)


@dataclass(frozen=True)
class Labels:
    names: list[str]
    columns: list[int]

    @classmethod
    def match(cls, wanted: list[str] | None, own: list[str]) -> Self:
        """Match by name, ignoring case; by position only if the checkpoint's labels have no names of their own."""
        positions = list(range(len(own)))
        if wanted is None:
            return cls(own, positions)
        folded, own_folded = [name.casefold() for name in wanted], [name.casefold() for name in own]
        if len(set(folded)) == len(wanted) == len(own):
            if set(folded) == set(own_folded):
                return cls(wanted, [own_folded.index(name) for name in folded])
            if own_folded == [f"label_{position}" for position in positions] or len(set(own)) < len(own):
                return cls(wanted, positions)
        pairs = shlex.quote(",".join(f"{old}={new}" for old, new in zip(own, wanted, strict=False)))
        raise BuildError(
            f"the round's labels {wanted} do not match the checkpoint's {own}. "
            "Give the checkpoint's names, in any order, or leave 'labels' out."
            + f" To give them other names, check which means which, and pass: new-round --rename {pairs}"
            * (len(wanted) == len(own))
        )

    def index_of(self, value: Any, field: str) -> int:
        """A label that a request gives by index or by name."""
        if type(value) is int and 0 <= value < len(self.names):
            return value
        if isinstance(value, str) and (index := self._find(value)) is not None:
            return index
        listed = ", ".join(f"{index} or {quoted(name)}" for index, name in enumerate(self.names))
        raise InvalidField(f"{quoted(field)} must be a label's index or name: {listed}")

    def named_by(self, key: str, name: str) -> int:
        """The index of a label that a key of ``setup_config.json`` names."""
        if (index := self._find(name)) is None:
            raise BuildError(f"{key!r} names {name!r}, which is not one of the round's labels {self.names}")
        return index

    def _find(self, name: str) -> int | None:
        alike = [index for index, own in enumerate(self.names) if own.casefold() == name.casefold()]
        return self.names.index(name) if name in self.names else next(iter(alike), None)


def harmless_by_name(names: list[str]) -> list[str]:
    """For a round that lists no ``harmless_labels``."""
    return list(filter(_HARMLESS.fullmatch, names))


def renamed(own: list[str], rename: Mapping[str, str]) -> list[str]:
    """The checkpoint's labels under the names that a round's ``rename`` gives them."""
    if not rename:
        return own
    labels = Labels.match(None, own)
    new = {labels.named_by("rename", old): name for old, name in rename.items()}
    names = [new.get(index, name) for index, name in enumerate(own)]
    if len(new) < len(rename):
        raise BuildError("'rename' names a label twice, in another case; keep one")
    if len({name.casefold() for name in names}) < len(names) or not all(name.strip() for name in names):
        raise BuildError(f"'rename' would give the labels {names}; each needs a name of its own")
    return names


def are_unnamed(labels: list[str]) -> bool:
    """As transformers leaves them."""
    return labels == [f"LABEL_{index}" for index in range(len(labels))]
