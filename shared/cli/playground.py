"""Open a page for trying to fool the running server's models, for seeing why they decide, and for reviewing examples.

Attempts go into the store of examples. For a team, each person needs a token: `roundserve tokens add NAME`.

Examples:
  roundserve playground
  roundserve playground --port 8090 --no-browser
  roundserve playground --port 8090 --host 0.0.0.0 --public-url https://example.org/play/
"""

import os
import signal
import socket
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from functools import partial
from threading import Thread
from typing import TYPE_CHECKING

from ..errors import ConfigError, MissingExtra, ServerError
from ..examples import URL_HELP, URL_VARIABLE, open_store
from ..examples.errors import StoreError
from ..playground.access import Access, is_loopback, read_public_url
from ..playground.app import NoStore, Playground
from ..playground.rounds import served_rounds
from ..project.address import Address
from ..project.store import Home
from ..project.tokens import read_tokens, tokens_path
from ..terminal import printable
from ..web.app import new_app
from ..web.listening import listen, server_for
from ._arguments import add_server, home_of

if TYPE_CHECKING:
    from ..examples.store import ExampleStore

_LOOPBACK = "127.0.0.1"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the page's port (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    add_server(parser)
    keeping = parser.add_mutually_exclusive_group()
    keeping.add_argument("--examples", metavar="URL", help=URL_HELP)
    keeping.add_argument("--tab-only", action="store_true", help="store nothing: attempts last as long as the tab")
    team = parser.add_argument_group("for a team (each of these makes everybody sign in with a token)")
    team.add_argument("--team", action="store_true", help="on loopback, as for people who come through SSH")
    team.add_argument("--host", default=_LOOPBACK, metavar="ADDRESS", help="listen beyond loopback, as on 0.0.0.0")
    team.add_argument("--public-url", metavar="URL", help="where a gateway shows the page")


def run(arguments: Namespace) -> None:
    access = _access(arguments)
    home, address = home_of(arguments), Address.find(arguments.url or arguments.store)
    rounds = partial(served_rounds, home, address)
    names = [each.name for each in rounds()]
    if not names:
        raise ServerError(f"{address.url} serves no round of {home.archives}; start some with `roundserve serve`")
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        listener = stack.enter_context(_listen(arguments.host, arguments.port))
        store = _store(arguments, home, access, stack)
        app, url = new_app(), _url_of(listener)
        Playground(address, home, rounds, store=store, access=access).add_to(app)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        print(f"Playground for {', '.join(names)}: {url}", *_remarks(access, store, listener), sep="\n", flush=True)
        if not arguments.no_browser:
            # A browser in the terminal does not return until it is closed, and needs the page served meanwhile.
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server_for(app).run([listener])


def _access(arguments: Namespace) -> Access:
    public_url = None if arguments.public_url is None else read_public_url(arguments.public_url)
    if not (arguments.team or public_url) and is_loopback(arguments.host):
        return Access()
    if not read_tokens(tokens_path()):
        raise ConfigError("a team's playground needs a token for each person; make one: roundserve tokens add NAME")
    names = frozenset({arguments.host.lower(), socket.gethostname().lower()} - {""})
    return Access(needs_tokens=True, names=names, public_url=public_url)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return listen(host, port)
    except (OSError, OverflowError, TypeError) as error:  # the last for a name that cannot be encoded
        advice = "pick another with --port" if host == _LOOPBACK else "check --host, or pick another with --port"
        raise ServerError(f"cannot listen on port {port} ({error}); {advice}") from None


def _store(arguments: Namespace, home: Home, access: Access, stack: ExitStack) -> "ExampleStore | NoStore":
    """One person can do without a store. A team, or whoever named one, would lose work unawares."""
    if arguments.tab_only:
        return NoStore("The playground was started with --tab-only.")
    try:
        return stack.enter_context(open_store(home, arguments.examples))
    except (MissingExtra, StoreError) as error:
        if access.needs_tokens or arguments.examples or os.environ.get(URL_VARIABLE):
            raise
        reason = str(error)
        return NoStore(reason[0].upper() + reason[1:])


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": _LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _remarks(access: Access, store: "ExampleStore | NoStore", listener: socket.socket) -> list[str]:
    if isinstance(store, NoStore):
        remarks = [f"Attempts last as long as the browser's tab. {store.advice}"]
    else:
        remarks = [f"Attempts are kept in {store.name}"]
    if access.public_url:
        remarks.append(f"Through the gateway: {access.public_url.geturl()}")
    if access.needs_tokens:
        remarks.append(f"Each person signs in with a token of {tokens_path()}")
    if not is_loopback(listener.getsockname()[0]) and not (access.public_url and access.public_url.scheme == "https"):
        remarks.append("Other machines reach it over plain HTTP, so tokens and texts can be read on the way.")
    return [*map(printable, remarks), "Ctrl-C closes it."]
