"""pyarrow, which is an extra."""

from ..errors import MissingExtra

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise MissingExtra("Parquet", "parquet") from None

__all__ = ["pa", "pq"]
