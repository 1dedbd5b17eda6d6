"""The contract of a pipeline: what it puts in an archive, and how it turns a request into a reply."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypedDict, TypeVar, Unpack

from ..archive.record import MAIN_PART, Labelling, Record
from ..config import CONFIG_FILE, Limits, RoundConfig
from ..errors import TooLarge
from ..files import read_json_object
from ..models.model import Model, near_ties
from ..models.spec import Hardware, Head, ModelSpec
from ..models.tokenizer import Pieces
from ..models.tokens import Floats, Tokens

Reply: TypeAlias = Any
"""A JSON value. Unless its job is `signed`, it may hold numpy arrays."""

_CHARACTERS_AT_ONCE = 200_000


@dataclass(kw_only=True)
class Job:
    """A request that passed every check. Pipelines subclass it with what their reply needs."""

    inputs: list[Tokens]
    """What the model reads. Its size decides whether the job runs in the background."""
    signed: bool = False
    """Whether its prediction is signed unasked. The service signs any other reply if the request has "receipt"."""
    insight: bool = False
    """The service sets it."""
    predicted: list[str] = field(default_factory=list)
    """The labels that `predict` gave, for the metrics."""
    passed: list[str] = field(default_factory=list)
    """Likewise, those that reached their thresholds."""
    scores: list[float] = field(default_factory=list)
    """Likewise, the score of each answer."""

    @property
    def size(self) -> int:
        return sum(map(len, self.inputs))

    @property
    def truncated(self) -> int:
        """How many of its texts were cut. To override where a text takes several inputs."""
        return sum(tokens.truncated for tokens in self.inputs)


@dataclass(frozen=True)
class Round:
    """An unpacked archive, and the hardware that it may use."""

    directory: Path
    config: RoundConfig
    record: Record
    hardware: Hardware
    opened: list[Model] = field(default_factory=list)

    @cached_property
    def sets_token_limit(self) -> bool:
        return "tokens" in (read_json_object(self.directory / CONFIG_FILE).get("limits") or {})

    def open_model(self, part: str = MAIN_PART, hardware: Hardware | None = None) -> Model:
        model = Model(self.directory / part, self.record.models[part], hardware or self.hardware)
        model.replay_probes()
        self.opened.append(model)
        return model


class ModelOptions(TypedDict, total=False):
    """What is left out, or None, comes from the configuration."""

    part: str
    """The archive's folder that it goes into."""
    precision: str | None
    max_length: int | None
    pairs: bool
    ranks: bool
    """For a model whose one output orders its inputs, and decides nothing about any one of them."""
    hypotheses: Sequence[str]
    """For a model that reads each text beside one of these, and is to be calibrated so."""
    check: Callable[[list[str]], object]
    """Gets the checkpoint's labels before the slow work starts, and may raise."""


class Builder(Protocol):
    """What the build offers a pipeline."""

    config: RoundConfig
    directory: Path
    """The archive's root. Every file put here is packed, and covered by the digest."""

    def locate(self, name: str) -> Path:
        """A file that the configuration names, relative to the round's folder or the project's."""

    def fetch(self, source: str) -> Path:
        """The folder of a checkpoint, given by path or by hub name. For an ONNX file, that of its tokenizer."""

    def add_model(self, source: str, head: Head, **options: Unpack[ModelOptions]) -> Model:
        """Export a checkpoint and prove it against eager PyTorch, or adopt an ONNX graph."""

    def add_projection(self, source: str, model: Model) -> None:
        """Export the head of the masked language model whose encoder is `model`, for `models.projection`."""

    def progress(self, items: Sequence[Any], description: str) -> Iterator[Any]:
        """Iterate with a progress bar."""


SettingsT = TypeVar("SettingsT")
JobT = TypeVar("JobT", bound=Job)


class Pipeline(ABC, Generic[SettingsT, JobT]):
    """`parse` and `predict` may run on several threads at once; `explain` runs on one at a time."""

    settings_type: type[SettingsT]
    """A dataclass of the keys that this mode adds to ``setup_config.json``."""
    example: ClassVar[Mapping[str, Any]]
    """A valid request, which shows that a server is ready."""
    takes_plain_text: ClassVar[bool] = True
    """Whether a body that is not JSON is the one text to read."""
    signs: ClassVar[bool] = False
    takes_inputs: ClassVar[bool] = False
    """Whether it has a bulk shape under "inputs", as a Hugging Face endpoint does."""
    input_keys: ClassVar[frozenset[str]] = frozenset()
    """Those of an object that stands for one input in that shape."""
    signs_for_dynabench: ClassVar[bool] = False
    model: Model
    """The main one, which `__init__` opens."""
    keeps_end = False
    """Whether a text that is too long loses its start instead."""

    def __init__(self, round: Round) -> None:
        self.round, self.config = round, round.config
        self.limits = round.config.limits
        self.settings = round.config.read_mode_keys(self.settings_type)

    @classmethod
    @abstractmethod
    def build(cls, builder: Builder, settings: SettingsT) -> None:
        """Put into the archive all that `__init__` will open."""

    @classmethod
    def labelling(cls, settings: SettingsT, spec: ModelSpec) -> Labelling:
        """What the archive records of its labels, given its main model."""
        return Labelling()

    @abstractmethod
    def parse(self, body: Any, insight: bool) -> JobT:
        """Check and tokenize. Every client's mistake must raise here: later, the status is already sent."""

    @abstractmethod
    def predict(self, jobs: Sequence[JobT]) -> list[Reply]:
        """One reply per job. Run them together, so that their texts share passes through the model."""

    @classmethod
    def explains(cls) -> bool:
        return cls.explain is not Pipeline.explain

    def explain(self, job: JobT) -> Reply:
        """The reply to a job whose `insight` is set. Unless this is overridden, the service refuses insights."""
        raise NotImplementedError

    def limits_for(self, tokens: int) -> Limits:
        """With that many tokens a request, unless the round sets its own number."""
        return self.limits if self.round.sets_token_limit else replace(self.limits, tokens=tokens)

    def parsing(self, *, keeps_end: bool = False, limits: Limits | None = None) -> Self:
        """A copy that shares the models, to parse one request by another server's rules."""
        other = copy.copy(self)
        other.keeps_end, other.limits = keeps_end, limits or self.limits
        return other

    def check_token_count(self, count: int) -> None:
        if count > self.limits.tokens:
            raise TooLarge(f"the request has more than {self.limits.tokens:,} tokens; split it into several")

    def tokenize(self, model: Model, inputs: Sequence[Sequence[str]]) -> list[Tokens]:
        """Each input is one text or a pair."""
        lots = (model.tokenizer.encode_all(share, keep_end=self.keeps_end) for share in _shares(inputs))
        return self.within_limit(tokens for lot in lots for tokens in lot)

    def within_limit(self, inputs: Iterable[Tokens]) -> list[Tokens]:
        """Stops at the limit, so that an oversized request is refused before all of it is tokenized."""
        taken, count = [], 0
        for tokens in inputs:
            count += len(tokens)
            self.check_token_count(count)
            taken.append(tokens)
        return taken


def pieces_of(model: Model, texts: Sequence[str]) -> Iterator[Pieces]:
    """Each text whole, tokenized only when it is nearly due."""
    for share in _shares([[text] for text in texts]):
        yield from model.tokenizer.split([text for (text,) in share])


def _shares(inputs: Sequence[Sequence[str]]) -> Iterator[Sequence[Sequence[str]]]:
    start = characters = 0
    for end, texts in enumerate(inputs, 1):
        characters += sum(map(len, texts))
        if characters >= _CHARACTERS_AT_ONCE or end == len(inputs):
            yield inputs[start:end]
            start, characters = end, 0


def run_together(
    model: Model, jobs: Sequence[JobT], doubts: Callable[[JobT, list[Floats], float], Iterable[int]] | None = None
) -> list[list[Floats]]:
    """Run the inputs of all jobs as one lot, and hand each job its own outputs.

    `doubts` is a `models.model.Doubts` for one job, if the mode decides more than which label is best.
    """
    places = [slice(*ends) for ends in pairwise(accumulate((len(job.inputs) for job in jobs), initial=0))]

    def of_all(outputs: list[Floats], margin: float) -> Iterator[int]:
        for job, place in zip(jobs, places, strict=True):
            own = doubts(job, outputs[place], margin) if doubts else near_ties(outputs[place], margin)
            yield from (place.start + index for index in own)

    outputs = model.run([tokens for job in jobs for tokens in job.inputs], of_all)
    return [outputs[place] for place in places]
