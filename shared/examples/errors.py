"""The store's own errors. It also raises `NotFound`, `Forbidden` and `InvalidField`, which carry their HTTP status."""

from ..errors import RequestError, RoundserveError


class StoreError(RoundserveError):
    """The database cannot be opened, read or written. The message holds no password and no stored text."""


class Conflict(RequestError):
    """Somebody else changed the example since it was shown."""

    status = 409
