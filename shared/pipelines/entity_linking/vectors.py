"""Exact search among the documents' vectors, at the precision and on the device that the round asks for."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.cancellation import raise_if_cancelled
from ...models.tokens import Floats
from .settings import IndexPrecision

_FILE = "vectors.npy"
_TYPES = {"fp32": np.float32, "fp16": np.float16, "int8": np.int8}
# A search holds one block of rows in fp32 and one lot of scores, whatever the size of the index or the request.
_ROWS_AT_ONCE = 1024
_QUERIES_AT_ONCE = 64


class Vectors:
    """The archive holds fp32, so that the precision can be chosen when a server starts."""

    def __init__(self, directory: Path, precision: IndexPrecision, device: str) -> None:
        stored = np.load(directory / _FILE, mmap_mode="r")
        self._values = np.empty(stored.shape, _TYPES[precision])
        self._scales = np.ones(len(stored), np.float32)
        for rows in _blocks(len(stored), _ROWS_AT_ONCE):
            if precision == "int8":
                self._scales[rows] = np.maximum(np.abs(stored[rows]).max(axis=1), 1e-12) / 127
                self._values[rows] = np.rint(stored[rows] / self._scales[rows, None])
            else:
                self._values[rows] = stored[rows]
        self._on_device: Any = None
        if device != "cpu":
            import torch

            self._on_device = torch.from_numpy(self._values).to(device)

    @staticmethod
    def save(directory: Path, vectors: Floats) -> None:
        np.save(directory / _FILE, vectors)

    def nearest(self, queries: Floats, count: int) -> list[list[int]]:
        """For each query, the rows of its `count` largest dot products, in no order."""
        count = min(count, len(self._values))
        found: list[list[int]] = []
        for lot in _blocks(len(queries), _QUERIES_AT_ONCE):
            raise_if_cancelled()
            scores = np.empty((len(queries[lot]), len(self._values)), np.float32)
            for rows in _blocks(len(self._values), _ROWS_AT_ONCE):
                scores[:, rows] = self._products(queries[lot], rows) * self._scales[rows]
            found += [each.argpartition(-count)[-count:].tolist() for each in scores]
        return found

    def similarities(self, query: Floats, rows: Sequence[int]) -> Floats:
        products: Floats = np.einsum("rw,w->r", self._values[rows].astype(np.float32), query)
        return products * self._scales[rows]

    def _products(self, queries: Floats, rows: slice) -> NDArray[Any]:
        if self._on_device is None:
            # Not `@`: BLAS threads ignore the worker's share of the CPUs, and its rounding depends on the batch.
            return np.asarray(np.einsum("rw,qw->qr", self._values[rows].astype(np.float32, copy=False), queries))
        block = self._on_device[rows].float()
        return np.asarray((block.new_tensor(queries) @ block.T).cpu())


def _blocks(total: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, total, size))
