"""Several single-threaded passes at once, in place of one pass on several threads.

The small operators between matrix products run on one thread, and leave the other CPUs idle. Giving
each CPU texts of its own keeps all busy. It costs a second copy of the weights, since ONNX Runtime
fixes a session's threads when it opens.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property

from ..tokens import Floats, Tokens
from .base import Engine

_FEWEST_TOKENS = 48
"""With fewer in a share, reading the weights once for each share costs more than it saves."""
_MOST_UNEVEN = 1.25


class ParallelEngine(Engine):
    def __init__(self, threaded: Engine, open_single: Callable[[], Engine], size: int) -> None:
        """`threaded` is the model on `size` threads; `open_single` opens it on one."""
        self._threaded, self._open_single, self._size = threaded, open_single, size

    @cached_property
    def _single(self) -> Engine:
        """Opened by the first batch that needs it, so a round that sees one text at a time never pays."""
        return self._open_single()

    def run(self, inputs: Sequence[Tokens]) -> list[Floats]:
        shares = even_shares([len(tokens) for tokens in inputs], self._size)
        if shares is None:
            return self._threaded.run(inputs)
        # Threads of this call's own: in a common pool, a small request would queue behind a large one.
        with ThreadPoolExecutor(self._size) as pool:
            runs = [pool.submit(copy_context().run, self._single.run, [inputs[at] for at in each]) for each in shares]
        outputs = {
            at: out for each, run in zip(shares, runs, strict=True) for at, out in zip(each, run.result(), strict=True)
        }
        return [outputs[index] for index in range(len(inputs))]

    def run_batch(self, batch: Sequence[Tokens]) -> list[Floats]:
        return self._threaded.run_batch(batch)


def even_shares(lengths: Sequence[int], count: int) -> list[list[int]] | None:
    """Indices in `count` shares of about equal work, like lengths together; None if that cannot be done."""
    fair = sum(lengths) / count
    if fair < _FEWEST_TOKENS:
        return None
    shares: list[list[int]] = [[] for _ in range(count)]
    dealt = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        shares[int((dealt + lengths[index] / 2) // fair)].append(index)
        dealt += lengths[index]
    return shares if max(sum(lengths[index] for index in share) for share in shares) <= _MOST_UNEVEN * fair else None
