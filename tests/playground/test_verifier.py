"""verify.mjs in Chromium, on a page that holds no secret."""

import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from shared.playground.rounds import check_signature
from tests.signatures.cases import VERDICTS, for_javascript, signed
from tests.signatures.tampering import BY_ED25519, check_verdicts
from tests.support.manual import blocks
from tests.support.projects import CHECKOUT, SECRET

pytestmark = pytest.mark.server


@pytest.fixture
def own_page(page, tmp_path):
    """An empty page in `tmp_path`, with the verifier beside it, of another origin than the server's."""
    (tmp_path / "index.html").write_text("<!doctype html>")
    shutil.copy(CHECKOUT / "shared/verify.mjs", tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as files:
        Thread(target=files.serve_forever, args=(0.01,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{files.server_port}/")
        yield page
        files.shutdown()


def test_a_browser_gives_the_same_verdicts(own_page):
    cases = json.dumps(for_javascript(arguments for _, arguments in BY_ED25519.values()))
    check_verdicts(BY_ED25519, own_page.evaluate(VERDICTS, [f"{own_page.url}verify.mjs", "verifyAsync", cases]))


def test_the_manuals_page_checks_a_real_reply_with_the_served_keys(own_page, server, tmp_path):
    (script,) = [each for each in blocks("signatures.md", "js") if "verifyAsync" in each]
    script = script.replace("https://models.example.com", server.address.url)
    (tmp_path / "page.mjs").write_text(script.replace('"hs", roundId: 5', '"ner", roundId: 1'))
    request = {"text": "Pebble likes crème"}
    reply = server.ask("/predictions/ner", request)
    check = "async ([url, ...given]) => (await import(url)).isGenuine(...given)"
    for claimed, is_genuine in ((reply, True), (reply | {"entities": ["forged"]}, False)):
        assert own_page.evaluate(check, [f"{own_page.url}page.mjs", request, claimed]) is is_genuine


def test_the_playground_checks_a_public_key_receipt(site, server):
    round, request = site.round("ner/r1"), {"text": "tea"}
    reply = server.ask("/predictions/ner", request)
    assert check_signature(round, request, reply)["verified"]
    by_secret = signed(request, SECRET, **{name: reply[name] for name in ("task", "task_id", "round_id")})
    assert not check_signature(round, request, by_secret)["verified"]
