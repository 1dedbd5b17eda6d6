"""One model of an archive: its tokenizer, its engine and, once asked for, its explainer."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..errors import ArchiveError, InternalError, InvalidField
from .engines import ENGINES, PRECISIONS, implementation_of, transformers4
from .engines.base import Engine
from .insights.attribution import Attribution
from .insights.occlusion import Scores, occlude
from .insights.words import whole_words
from .spec import PYTORCH_FILES, TOKENIZER_FILE, Hardware, ModelSpec
from .tokenizer import Tokenizer
from .tokens import Floats, Tokens

if TYPE_CHECKING:
    from .insights.explainer import Explainer

INSIGHT_LIBRARIES = ("captum", "torch", "transformers")
PROBES_FILE = "probes.npz"

Doubts: TypeAlias = Callable[[list[Floats], float], Iterable[int]]
"""Given rounded outputs and a margin: the indices of those that are within it of another decision."""


def near_ties(outputs: list[Floats], margin: float) -> list[int]:
    """Where the two best labels are that close, for the input or for any of its tokens."""
    gaps = (np.diff(np.sort(output)[..., -2:]) for output in outputs)
    return [index for index, gap in enumerate(gaps) if (gap < margin).any()]


class Model:
    def __init__(self, directory: Path, spec: ModelSpec, hardware: Hardware) -> None:
        self.spec = spec
        self.tokenizer = Tokenizer(directory / TOKENIZER_FILE, spec.max_length)
        open_engine = resolve_name(f"{__package__}.engines.{implementation_of(spec).opener}")
        self.engine: Engine = open_engine(directory / ENGINES[spec.engine].file, spec, hardware)
        self._directory = directory
        self._hardware = hardware

    def run(self, inputs: Sequence[Tokens], doubts: Doubts | None = near_ties) -> list[Floats]:
        """One array per input, shaped as the `Head` says. It does not depend on the other inputs.

        In int8-checked, those that `doubts` names are run again in fp32.
        """
        outputs = self._run_on(self.engine, inputs)
        if doubts and self.engine.exact and self.spec.margin:
            again = list(doubts(outputs, self.spec.margin))
            exact = self._run_on(self.engine.exact, [inputs[index] for index in again])
            for index, output in zip(again, exact, strict=True):
                outputs[index] = output
        if not all(np.isfinite(output).all() for output in outputs):
            raise InternalError("the model gave NaN or infinity")
        return outputs

    def _run_on(self, engine: Engine, inputs: Sequence[Tokens]) -> list[Floats]:
        """Without special tokens an input may be empty. It is read as one token of padding, which gets no row."""
        if all(inputs):
            return engine.run(inputs)
        blank, per_token = Tokens([self.spec.pad_id], [0], [(0, 0)], [None]), self.spec.head.per_token
        outputs = zip(inputs, engine.run([tokens or blank for tokens in inputs]), strict=True)
        return [output[: len(tokens)] if per_token else output for tokens, output in outputs]

    def occlude(self, tokens: Tokens, texts: Sequence[str], scores: Scores, steps: int | None) -> list[Attribution]:
        """All in one precision, since a mix of two would put their difference into the importances."""
        words = [word.positions for word in whole_words(tokens, texts)]
        return occlude(tokens, words, partial(self.run, doubts=None), scores, steps)

    def require_explainer(self) -> None:
        """Refuse a request for gradients that could not be answered, while its status can still be set."""
        otherwise = 'Send "method": "occlusion", or for gradients'
        if not self.spec.has_embedding_layer:
            raise InvalidField(
                f'"insight" by gradients needs an embedding layer with one vector for each token, and '
                f'{self.spec.source} has none. Send "method": "occlusion"'
            )
        if not any((self._directory / name).is_file() for name in PYTORCH_FILES):
            raise InvalidField(
                f'"insight" needs PyTorch weights and this round has none. {otherwise} build it from a transformers '
                "checkpoint, and if you export it, add --insights"
            )
        if lacking := [name for name in INSIGHT_LIBRARIES if not find_spec(name)]:
            raise InvalidField(
                f'"insight" needs {", ".join(lacking)}, which this deployment lacks. {otherwise} export with --insights'
            )

    @cached_property
    def explainer(self) -> "Explainer":
        """It has its own copy of the weights, because Captum's hooks alter a model while they run."""
        from .engines.torch import claim, load_archived
        from .insights.explainer import Explainer

        claim(self._hardware)
        weights = load_archived(self._directory, self.spec.head).to(self._hardware.device)
        if transformers4.is_installed():
            self._require_agreement(weights)
        return Explainer(weights, pad_id=self.spec.pad_id, uses_segments=self.spec.uses_segments)

    def _require_agreement(self, weights: Any) -> None:
        """Another version may read the configuration otherwise, and would explain a model that is not this one."""
        from .engines.torch import TorchEngine, head_output

        if not (exact := self.engine if self.spec.precision == "fp32" else self.engine.exact):
            return  # rounding would hide the difference
        with np.load(self._directory / PROBES_FILE) as probes:
            inputs = [self.tokenizer.encode(text) for text in probes["texts"].tolist()]
        own = TorchEngine(head_output(weights, self.spec), self.spec, self._hardware)
        if not _drift(_outputs([own], inputs), _outputs([exact], inputs)) <= PRECISIONS["fp32"]:
            raise InvalidField(
                f'"insight" by gradients needs transformers 5 for {self.spec.source}, which the version installed '
                'here runs differently. Send "method": "occlusion"'
            )

    def store_probes(self, texts: Sequence[str]) -> None:
        np.savez(self._directory / PROBES_FILE, texts=np.array(texts), outputs=self._probe(texts))

    def replay_probes(self) -> None:
        """Refuse to serve where the answers differ from the build's. This also warms the engine up."""
        with np.load(self._directory / PROBES_FILE) as probes:
            expected, found = probes["outputs"], self._probe(probes["texts"].tolist())
        if not (drift := _drift(found, expected)) <= PRECISIONS[self.spec.precision]:
            raise ArchiveError(
                f"this machine gives other answers than the one that built the archive: {self.spec.source} "
                f"({self.spec.engine}, {self.spec.precision}) is off by {drift:.1%}. "
                "Delete the archive, and build it here."
            )

    def _probe(self, texts: Sequence[str]) -> Floats:
        inputs = [self.tokenizer.encode(text) for text in texts]
        return _outputs(filter(None, (self.engine, self.engine.exact)), inputs)


def _outputs(engines: Iterable[Engine], inputs: Sequence[Tokens]) -> Floats:
    return np.concatenate([output.ravel() for engine in engines for output in engine.run(inputs)])


def _drift(found: Floats, expected: Floats) -> float:
    return float(np.linalg.norm(found - expected)) / max(float(np.linalg.norm(expected)), 1e-6)
