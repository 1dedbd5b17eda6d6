"""Open a page for trying to fool the running server's models, and for seeing why they decide.

Examples:
  roundserve playground
  roundserve playground --port 8090 --no-browser
"""

import signal
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from functools import partial
from threading import Thread

from ..errors import ServerError
from ..playground.app import Playground
from ..playground.rounds import served_rounds
from ..project.address import Address
from ..web.app import new_app
from ..web.listening import listen, server_for
from ._arguments import add_server, home_of

_HOST = "127.0.0.1"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the page's port (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    add_server(parser)


def run(arguments: Namespace) -> None:
    home, address = home_of(arguments), Address.find(arguments.url or arguments.store)
    rounds = partial(served_rounds, home, address)
    names = [each.name for each in rounds()]
    if not names:
        raise ServerError(f"{address.url} serves no round of {home.archives}; start some with `roundserve serve`")
    try:
        listener = listen(_HOST, arguments.port)
    except (OSError, OverflowError) as error:
        raise ServerError(f"cannot listen on port {arguments.port} ({error}); pick another with --port") from None
    app, url = new_app(), f"http://{_HOST}:{listener.getsockname()[1]}/"
    Playground(address, home, rounds).add_to(app)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with listener, suppress(KeyboardInterrupt):
        print(f"Playground for {', '.join(names)}: {url}\nCtrl-C closes it.", flush=True)
        if not arguments.no_browser:
            # A browser in the terminal does not return until it is closed, and needs the page served meanwhile.
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server_for(app).run([listener])
