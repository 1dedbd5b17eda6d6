"""TorchScript, and what any tracer needs."""

import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

from ...errors import BuildError
from ...models.engines.torch import HeadOutput, head_output
from . import Export

_SERIAL = re.compile(rb"(?<=___torch_mangle_)\d+")
_PACKAGE = re.compile(rb"(__torch__[./])roundserve\b")


class _SortedSet(set[Any]):
    """ModernBERT and others loop over a set of names, whose order, and so the trace, would differ in each process."""

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=str))


@contextmanager
def tracing(export: Export) -> Iterator[tuple[HeadOutput, tuple[torch.Tensor, ...]]]:
    """The module to trace, and two rows for it. One is padded, or transformers would skip the masking."""
    spec, code = export.spec, sys.modules[type(export.model).__module__]
    ids = torch.full((2, min(16, spec.max_length)), spec.pad_id + (5 if spec.pad_id < 10 else -5))
    ids[1, -3:] = spec.pad_id
    try:
        # Tracers warn that other shapes may go wrong. The parity check settles that.
        with (
            warnings.catch_warnings(action="ignore"),
            torch.no_grad(),
            patch.object(code, "set", _SortedSet, create=True),
        ):
            yield head_output(export.model, spec), (ids, (ids != spec.pad_id).long(), torch.zeros_like(ids))
    except OSError:
        raise
    except Exception as error:
        raise BuildError(
            f'{spec.source} cannot be exported to {spec.engine}; try "save_mode": "pretrained". '
            f"{type(error).__name__}: {str(error)[:500]}"
        ) from None


def write_traced(export: Export) -> None:
    """Saved without the paths of source files, and under names that do not depend on what was traced before."""
    with tracing(export) as (module, example):
        for _ in range(2):  # only the first trace in a process has classes without a serial number
            traced = torch.jit.trace(module, example, check_trace=False)
        draft: Any = torch.PyTorchFileReader(io.BytesIO(traced.save_to_buffer()))
    names = [name for name in draft.get_all_records() if not name.endswith((".debug_pkl", "serialization_id"))]
    first = min(int(number) for name in names for number in _SERIAL.findall(name.encode()))

    def renamed(text: bytes) -> bytes:
        return _PACKAGE.sub(rb"\1shared", _SERIAL.sub(lambda number: b"%d" % (int(number[0]) - first), text))

    saved: Any = torch.PyTorchFileWriter(str(export.path))
    for name in names:
        record = draft.get_record(name)
        record = renamed(record) if name == "data.pkl" or name.startswith("code/") else record
        saved.write_record(renamed(name.encode()).decode(), record, len(record))
    saved.write_end_of_file()
