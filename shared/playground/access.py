"""Who may use the playground, and from where."""

from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit

from fastapi import Request

from ..archive.protocol import CONTENT_TYPE
from ..errors import BadRequest, ConfigError, Forbidden
from ..examples import login_name
from ..project.tokens import Gate
from ..web.app import Unauthorized

_FROM_A_GATEWAY = frozenset({"forwarded", "x-forwarded-for", "x-real-ip"})
_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Access:
    """By default, anybody on this machine and nobody else."""

    needs_tokens: bool = False
    """With it, requests may come from anywhere."""
    names: frozenset[str] = frozenset()
    """Of this machine, which a ``Host`` may have besides localhost and an address."""
    public_url: SplitResult | None = None
    """Where a gateway shows the page."""
    _gate: Gate = field(default_factory=lambda: Gate(None), repr=False)

    @property
    def prefix(self) -> str:
        """The gateway's path, which it may or may not strip. It has no slash in front, and one at its end."""
        return unquote(self.public_url.path).lstrip("/") if self.public_url else ""

    def admit(self, request: Request) -> None:
        """Any page that a user visits can send requests here, under its own name too if it controls its DNS."""
        headers, host = request.headers, request.headers.get("host", "")
        name = _name_in(host)
        if not self.needs_tokens:
            # A gateway on this machine connects from loopback too, but names its client in a header.
            is_local = request.client and is_loopback(request.client.host) and _FROM_A_GATEWAY.isdisjoint(headers)
            if not (is_local and is_loopback(name)):
                raise Forbidden(
                    "this playground answers only at localhost; from another machine, forward its port over SSH, "
                    "or start one with `roundserve playground --public-url URL`"
                )
        elif not self._is_own(name):
            raise Forbidden("the playground does not know itself by this name; start it with --public-url URL")
        if "origin" in headers and headers["origin"] not in self._origins(host, name):
            raise Forbidden("the playground does not answer pages of other sites; behind a gateway, set --public-url")
        # Another site cannot send this type without asking first, and nothing here says yes.
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method in ("POST", "PATCH") and kind != CONTENT_TYPE:
            raise BadRequest(f"add the header 'Content-Type: {CONTENT_TYPE}'")

    def person(self, request: Request) -> str:
        """The name of the request's token. Where none is needed none counts, or a writer could sign out and review."""
        if not self.needs_tokens:
            return login_name()
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or (name := self._gate.name_of(token.strip())) is None:
            raise Unauthorized("the token is missing, wrong or revoked; `roundserve tokens add NAME` makes one")
        return name

    def _is_own(self, name: str) -> bool:
        with suppress(ValueError):
            return bool(ip_address(name))  # no other site can take an address for its name
        return name in {"localhost", *self.names} or bool(self.public_url and name == self.public_url.hostname)

    def _origins(self, host: str, name: str) -> set[str]:
        if not (url := self.public_url):
            return {f"http://{host}"}
        public = f"{url.scheme}://{url.netloc.removesuffix(f':{_USUAL_PORTS[url.scheme]}')}"
        return {public} if name == url.hostname and not is_loopback(name) else {public, f"http://{host}"}


def read_public_url(text: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(text)
        is_plain = text.isascii() and not (url.query or url.fragment or "@" in url.netloc or url.port == 0)
        if url.scheme in _USUAL_PORTS and url.hostname and is_plain:
            return url._replace(netloc=url.netloc.lower(), path=f"{url.path.rstrip('/')}/")
    raise ConfigError("--public-url takes the page's address as a browser shows it, such as https://example.org/play/")


def is_loopback(name: str) -> bool:
    with suppress(ValueError):
        return name == "localhost" or ip_address(name).is_loopback
    return False


def _name_in(host: str) -> str:
    with suppress(ValueError):
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    return ""
