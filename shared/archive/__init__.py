"""What an archive is from outside: a `record`, the files that it lists, and one `protocol`."""

from .record import Record

__all__ = ["Record"]
