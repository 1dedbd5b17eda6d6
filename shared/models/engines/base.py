"""The contract of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..cancellation import raise_if_cancelled
from ..tokens import Floats, Tokens
from .batching import plan


class Engine(ABC):
    token_budget = 1024
    """Tokens in one pass. On a CPU, larger passes take more memory and are hardly faster."""
    exact: "Engine | None" = None
    """The same model in fp32, if this one's doubtful answers are to be checked."""
    substitute: str | None = None
    """The precision that it runs in, if this CPU lacks the model's own."""
    max_padding: float | None = 0.1
    """The share of a pass that may be padding; None for an engine that never pads."""

    def run(self, inputs: Sequence[Tokens]) -> list[Floats]:
        """One array per input, in order, shaped as the model's `Head` says and without padding."""
        outputs: dict[int, Floats] = {}
        for batch in plan([len(tokens) for tokens in inputs], self.token_budget, self.max_padding):
            raise_if_cancelled()
            outputs.update(zip(batch, self.run_batch([inputs[index] for index in batch]), strict=True))
        return [outputs[index] for index in range(len(inputs))]

    @abstractmethod
    def run_batch(self, batch: Sequence[Tokens]) -> list[Floats]:
        """One pass through the model."""
