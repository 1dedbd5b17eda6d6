"""The store's own errors. It also raises `NotFound`, `Forbidden` and `InvalidField`, which carry their HTTP status."""

from ..errors import RoundserveError


class StoreError(RoundserveError):
    """The database cannot be opened, read or written. The message holds no password and no stored text."""
