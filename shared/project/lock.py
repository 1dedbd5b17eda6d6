"""A round's ``round.lock``: what it was built from, and the digest that came of it. Each archive holds a copy."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from .. import schema
from ..errors import ConfigError
from ..files import read_json_object, write_json

LOCK_FILE = "round.lock"
LOCK_FORMAT = 1


@dataclass(frozen=True)
class Pin:
    """One model or file that a build read."""

    commit: str | None = None
    """On the hub."""
    revision: str | None = None
    """The branch or tag that was asked for, and led to `commit`."""
    files: dict[str, str] | None = None
    """The SHA-256 of each local file."""
    sha256: str | None = None
    """Of `files` as a whole, where an archive of format 1 tells no more."""

    def describe_change(self, before: "Pin") -> str:
        if self.commit or before.commit:
            return f"{before.commit or 'local'}, now {self.commit or 'local'}"
        return _changed_keys(before.files, self.files) if before.files and self.files else "its files"


@dataclass(frozen=True, kw_only=True)
class Lock:
    format: int = LOCK_FORMAT
    digest: str
    held: bool = False
    """The round was rolled back to this build, which stays whatever its folder says."""
    settings: dict[str, Any]
    """``setup_config.json``, less the keys that change no answer."""
    code: dict[str, str]
    """The SHA-256 of ``handler.py`` and of the modules beside it."""
    inputs: dict[str, Pin]
    """By the name that the settings give each."""
    libraries: dict[str, str]

    @classmethod
    def find(cls, directory: Path) -> Self | None:
        path = directory / LOCK_FILE
        if not path.exists():
            return None
        try:
            return cls.from_json(read_json_object(path))
        except ConfigError as error:
            cause = error if str(path) in str(error) else f"{path}: {error}"
            raise ConfigError(f"{cause}. Restore it from version control, or delete it.") from None

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        schema.check_format(values, LOCK_FORMAT)
        return schema.read(cls, values)

    def save(self, directory: Path) -> None:
        stated = asdict(self, dict_factory=lambda items: {key: value for key, value in items if value is not None})
        write_json(directory / LOCK_FILE, stated)

    def changes_since(self, before: "Lock") -> dict[str, str]:
        """Each input that differs, with the keys, files or commits in which it does."""
        found = {
            "setup_config.json": _changed_keys(before.settings, self.settings),
            "the round's code": _changed_keys(before.code, self.code),
        }
        for name, pin in self.inputs.items():
            if (old := before.inputs.get(name, pin)) != pin:
                found[name] = pin.describe_change(old)
        return {name: detail for name, detail in found.items() if detail}


def _changed_keys(before: dict[str, Any], after: dict[str, Any]) -> str:
    return ", ".join(key for key in {**before, **after} if before.get(key) != after.get(key))
