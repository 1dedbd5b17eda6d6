"""The one failure that the benchmark reports without a traceback."""

NO_BF16 = "this CPU has no bf16"


class BenchmarkError(Exception):
    """Bad input, a contender that does not start, or an answer that is wrong."""
