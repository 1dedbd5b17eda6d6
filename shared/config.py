"""A round's ``setup_config.json``. The keys that every mode shares are declared here."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, TypeVar

from . import schema
from .errors import ConfigError
from .files import read_json_object
from .models.engines import ENGINES, PRECISIONS
from .schema import bounded, one_of

CONFIG_FILE = "setup_config.json"
CONFIG_FORMAT = 1
DEPLOYMENT_KEYS = ("workers", "limits")
"""These change no answer, so the digest leaves them out."""
SIGNATURES = ("hmac-sha256", "ed25519", "dynabench-sha1")
_REQUIRED = ("my_task_id", "my_round_id", "model_name", "mode")

T = TypeVar("T")


@dataclass(frozen=True)
class Limits:
    """What one request may hold, and how much slow work may wait."""

    body_bytes: int = bounded(6 * 2**20, least=1, most=2**30)
    nesting: int = bounded(32, least=3, most=200)
    characters: int = bounded(100_000, least=1)
    texts: int = bounded(2048, least=1)
    tokens: int = bounded(100_000, least=1)
    insight_steps: int = bounded(1000, least=1)
    quick_tokens: int = bounded(512, least=1)
    """A request with more tokens than this runs in the background, so that it delays no small one."""
    queued_insights: int = bounded(16, least=1)
    queued_bulk: int = bounded(96, least=1)


@dataclass(frozen=True, kw_only=True)
class RoundConfig:
    """Read as attributes, or by subscript as Dynabench's handlers do."""

    my_task_id: int = bounded(least=0, most=2**31)
    my_round_id: int = bounded(least=0, most=2**31)
    model_name: str
    mode: str
    format: int = bounded(CONFIG_FORMAT, least=1)
    revision: str | None = None
    do_lower_case: bool | None = None
    normalize_text: bool = False
    num_labels: int | None = bounded(None, least=1)
    max_length: int | None = bounded(None, least=8)
    save_mode: str = one_of("onnx", ENGINES)
    precision: str = one_of("fp32", PRECISIONS)
    sample_file: str | None = None
    min_agreement: float | None = bounded(None, least=0, most=1)
    recheck_margin: float | None = bounded(None, least=1e-6)
    signature: str = one_of("hmac-sha256", SIGNATURES)
    insights: bool = True
    insight_tolerance: float | None = bounded(None, least=1e-6, most=1)
    workers: int = bounded(1, least=1, most=1024)
    limits: Limits = field(default_factory=Limits)
    mode_keys: dict[str, Any] = field(default_factory=dict)
    """Every other key of the file. The mode's pipeline declares and checks these."""

    @classmethod
    def load(cls, path: Path) -> Self:
        values = read_json_object(path)
        try:
            return cls.from_json(values)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        schema.check_format(values, CONFIG_FORMAT)
        common = {key: value for key, value in values.items() if key in _common_keys()}
        others = {key: value for key, value in values.items() if key not in common}
        for key in _REQUIRED:
            if key not in common and (close := get_close_matches(key, others, n=1, cutoff=0.75)):
                raise ConfigError(f"unknown key {close[0]!r}; did you mean {key!r}?")
        return schema.read(cls, {**common, "mode_keys": others})

    def read_mode_keys(self, settings: type[T]) -> T:
        """The mode's own keys, as the dataclass that its pipeline declares."""
        return schema.read(settings, self.mode_keys, siblings=_common_keys())

    def __contains__(self, key: str) -> bool:
        return key in _common_keys() or key in self.mode_keys

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key) if key in _common_keys() else self.mode_keys[key]

    def get(self, key: str, default: Any = None) -> Any:
        return default if key not in self or self[key] is None else self[key]


def _common_keys() -> list[str]:
    return [key for key in schema.keys_of(RoundConfig) if key != "mode_keys"]
