"""Every error that roundserve raises on purpose. Each message names the cause and the fix."""

from typing import ClassVar


class RoundserveError(Exception):
    """Shown to the user as it is, without a traceback."""


class ConfigError(RoundserveError):
    """A setting, a secret or the project's layout is wrong."""


class BuildError(RoundserveError):
    """A checkpoint cannot become an archive."""


class MissingInput(BuildError):
    """A checkpoint or a file that a build needs is not there."""


class DownloadError(MissingInput):
    """A checkpoint cannot be fetched."""


class ArchiveError(RoundserveError):
    """An archive is damaged, too new, or gives other answers on this machine."""


class DataError(RoundserveError):
    """A file of texts cannot be read, or its results cannot be written."""


class ServerError(RoundserveError):
    """A server did not start, or cannot be reached."""


class VerificationError(RoundserveError):
    """A reply must not be trusted."""


class MissingExtra(RoundserveError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        return "{0} needs the '{1}' extra. Install it from a clone of roundserve with: pip install \".[{1}]\"".format(
            *self.args
        )


class RequestError(RoundserveError):
    """Fails one request, with an HTTP status. Its batch-mates are not affected."""

    status: ClassVar[int] = 500

    def as_json(self) -> dict[str, int | str]:
        return {"code": self.status, "type": type(self).__name__, "message": str(self)}


class BadRequest(RequestError):
    """The body is not JSON, or not UTF-8."""

    status = 400


class Forbidden(RequestError):
    """The request comes from a place that may not ask."""

    status = 403


class NotFound(RequestError):
    """Nothing answers at that path."""

    status = 404


class MethodNotAllowed(RequestError):
    """The path takes another method."""

    status = 405


class Conflict(RequestError):
    """The request does not fit how things stand now."""

    status = 409


class TooLarge(RequestError):
    """The request is past a limit."""

    status = 413


class InvalidField(RequestError):
    """A field is missing, empty, ill-typed or out of range."""

    status = 422


class InternalError(RequestError):
    """The server's own fault."""


class Overloaded(RequestError):
    """A queue is full; the same request may succeed later."""

    status = 503
