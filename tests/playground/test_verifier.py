"""verify.mjs in Chromium, on a page that holds no secret."""

import json
from urllib.parse import urljoin

import pytest

from shared.playground.rounds import check_signature
from tests.signatures.cases import VERDICTS, for_javascript, signed
from tests.signatures.tampering import BY_ED25519, check_verdicts
from tests.support.manual import blocks
from tests.support.projects import CHECKOUT, SECRET

pytestmark = pytest.mark.server


@pytest.fixture
def own_page(page, url):
    """An empty page with the verifier beside it, of another origin than the server's."""
    page.route("**/own/", lambda route: route.fulfill(body="<!doctype html>", content_type="text/html"))
    verifier = {"path": CHECKOUT / "shared/verify.mjs", "content_type": "text/javascript"}
    page.route("**/own/verify.mjs", lambda route: route.fulfill(**verifier))
    page.goto(urljoin(url, "/own/"))
    return page


def test_a_browser_gives_the_same_verdicts(own_page):
    cases = json.dumps(for_javascript(arguments for _, arguments in BY_ED25519.values()))
    check_verdicts(BY_ED25519, own_page.evaluate(VERDICTS, [f"{own_page.url}verify.mjs", "verifyAsync", cases]))


def test_the_manuals_page_checks_a_real_reply_with_the_served_keys(own_page, server):
    (script,) = [each for each in blocks("signatures.md", "js") if "verifyAsync" in each]
    script = script.replace("https://models.example.com", server.address.url).replace(
        '"hs", roundId: 5', '"ner", roundId: 1'
    )
    own_page.route("**/own/page.mjs", lambda route: route.fulfill(body=script, content_type="text/javascript"))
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
