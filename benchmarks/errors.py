"""The one failure that the benchmark reports without a traceback."""


class BenchmarkError(Exception):
    """Bad input, a contender that does not start, or an answer that is wrong."""
