"""Both clients against a scripted server. tests/lifecycle runs them against a real one."""

import asyncio
import inspect
import os
import pickle
import socket
from threading import Barrier, Event

import pytest

from shared import verify
from shared.client import AsyncClient, Client, PartlyRefused, Refused, base_url, blocking, connections, retries
from shared.errors import ConfigError, ServerError, VerificationError
from tests.support.manual import blocks

from .cases import JWKS, PRIVATE_KEY, SECRET, signed
from .scripted import scripted

METHODS = [name for name in vars(Client) if not name.startswith("_") and name != "close"]


def error(code, message="busy"):
    return {"code": code, "type": "Fault", "message": message}


class Awaited:
    """An AsyncClient that is called as a Client is."""

    def __init__(self, runner, client):
        self._runner, self._client = runner, client

    def __getattr__(self, name):
        method = getattr(self._client, "aclose" if name == "close" else name)
        return lambda *arguments, **fields: self._runner.run(method(*arguments, **fields))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)
    with scripted() as server:
        yield server


@pytest.fixture(params=[Client, AsyncClient])
def connect(request, server):
    made = []

    def connect(*arguments, **options):
        client = request.param(server.url, "hs", *arguments, **{"secret": SECRET} | options)
        made.append(client if request.param is Client else Awaited(runner, client))
        return made[-1]

    with asyncio.Runner() as runner:
        yield connect
        for client in made:
            client.close()


@pytest.mark.parametrize("name", METHODS)
def test_the_twins_take_the_same_arguments(name):
    assert inspect.signature(getattr(AsyncClient, name)) == inspect.signature(getattr(Client, name))


def test_a_prediction(server, connect):
    found = connect(4, token="t0ken").predict("Nice", uid="a-17")
    assert (found.label, found.prob, found.round_id) == ("nothate", {"nothate": 1.0, "hate": 1e-7}, 4)
    assert (found.request["uid"], found.reply) == ("a-17", signed(found.request))
    assert server.seen == [("/predictions/hs/r4", "Bearer t0ken")]


def test_a_prediction_has_the_sets_that_its_round_gives(server, connect):
    plain = connect().predict("Nice")
    server.script = lambda request: (200, signed(request, passed=[], label_set=["nothate", "hate"]))
    found = connect().predict("Nice")
    assert (plain.passed, plain.label_set, found.passed, found.label_set) == (None, None, [], ["nothate", "hate"])


def test_an_answer(server, connect):
    client = connect()
    with pytest.raises(ConfigError, match="another kind of task"):
        client.answer("Where?", "In the shed.")
    server.script = lambda request: (200, signed(request, text="shed", start=7, end=11, prob=0.5))
    for found in (client.answer("Where?", "In the shed."), *client.answer_many(["Where?"], context="In the shed.")):
        assert found.request["context"][found.start : found.end] == found.text == "shed"


def test_rankings_and_entities(server, connect):
    client, results = connect(), [{"index": 0, "score": 0.5, "truncated": False}]
    server.script = lambda request: (200, signed(request, results=results, entities=[request.get("text")]))
    for found in (client.rerank("tea", ["cup"]), *client.rerank_many(["tea"], documents=["cup"])):
        assert (found.results, found.request["query"], found.request["documents"]) == (results, "tea", ["cup"])
    assert [each.entities for each in (client.tag("Ann"), *client.tag_many(["Bo"]))] == [["Ann"], ["Bo"]]


def test_an_earlier_reply_to_the_same_text_is_refused(server, connect):
    client = connect()
    earlier = client.predict("Nice").reply
    server.script = lambda _: (200, earlier)
    with pytest.raises(VerificationError, match="does not match"):
        client.predict("Nice")
    assert len(server.seen) == 2


@pytest.mark.parametrize("options", [{"round_id": 2}, {"model": "f" * 12}, {"secret": "another"}])
def test_another_round_model_or_key_is_refused(connect, options):
    with pytest.raises(VerificationError):
        connect(**options).predict("Nice")


@pytest.mark.parametrize(("sent", "code"), [(422, 422), (200, 500), (500, 500), (302, 302), (307, 307)])
def test_an_error_keeps_its_status_stays_text_and_is_neither_retried_nor_followed(server, connect, sent, code):
    server.script = lambda _: (sent, error(code, "no\x1b[2J"))
    with pytest.raises(Refused, match=rf"^hs answered {code}: 'no\\x1b") as refusal:
        connect().predict("Nice")
    assert (refusal.value.status, len(server.seen)) == (code, 1)


def test_a_page_in_place_of_json(server, connect):
    server.script = lambda _: (200, b"<html>")
    with pytest.raises(ServerError, match="did not answer with JSON"):
        connect().unverified({})


def test_a_body_that_is_refused_before_it_is_sent(server):
    """To asyncio this is a cut connection. Our own hosts read a body to its end."""
    with pytest.raises(Refused, match=r"413: .* Too Large"):
        Client(server.url, "hs", retries=0).predict("tea " * 3 * 10**6)


def test_a_proxy_of_the_environment_gets_nothing(server, connect, monkeypatch):
    with scripted() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        connect(token="t0ken").predict("Nice")
    assert (proxy.connections, len(server.seen)) == ([], 1)


def test_a_faulty_token_is_not_shown(connect):
    with pytest.raises(ConfigError) as error:
        connect(token="t0ken\n").unverified({})
    assert "t0ken" not in str(error.value)


@pytest.mark.parametrize("rest", ["", "[::1", "a..b", "127.0.0.1:73616", "127.0.0.1:port", "127.0.0.1/é", "a b"])
def test_a_malformed_url_is_named(rest):
    with pytest.raises(ConfigError, match="no valid host, port or path"):
        base_url(f"http://{rest}")


def test_a_callers_mistake_is_named(server, connect):
    with pytest.raises(Refused, match="one text, not list; use `predict_many`"):
        connect().predict(["a", "b"])
    with pytest.raises(ConfigError, match="takes a list, not str; use `tag`"):
        connect().tag_many("ab")
    with pytest.raises(ConfigError, match="index 1 is float"):
        connect().predict_many(["a", float("nan")])
    with pytest.raises(ConfigError, match=r"`documents` cannot be sent as JSON \(.* set "):
        connect().rerank("a", {"b"})
    with pytest.raises(ConfigError, match=r"`uid` cannot be sent as JSON \(a number has too many digits\)"):
        connect().predict("a", uid=10**5000)
    with pytest.raises(ConfigError, match="`concurrency` must be a whole number from 1"):
        connect(concurrency=0)
    with pytest.raises(ConfigError, match="`round_id` must be one round's number"):
        Client(server.url, "hs", [1, 2]).predict("a")
    with pytest.raises(ConfigError, match=r"^the URL holds a user name or a password[^@]*$"):
        base_url("http://me:hush@127.0.0.1")
    assert server.seen == []


def test_a_connection_is_kept_until_either_end_hangs_up(server, connect):
    client = connect(retries=0)
    for _ in range(3):
        client.predict("Nice")
    assert len(server.connections) == 1
    server.connections[0].shutdown(socket.SHUT_RDWR)
    client.predict("Nice")
    client.close()
    client.predict("Nice")
    assert (len(server.connections), len(server.seen)) == (3, 5)


def test_an_idle_connection_is_replaced(server, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", -1)
    Client(server.url, "hs", secret=SECRET, concurrency=1).predict_many(["a", "b"])
    assert len(server.connections) == 2


def test_a_pickle_and_a_forked_process_have_connections_of_their_own(server):
    with Client(server.url, "hs", token="t0ken", secret=SECRET) as client:
        client.predict("Nice")
        copy = pickle.loads(pickle.dumps(client))
        copy.predict("Nice")
        if not (child := os.fork()):
            try:
                client.predict("Nice")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        client.predict("Nice")
    assert (len(server.connections), len(server.seen), {copy, client}) == (3, 4, {client})
    assert "t0ken" not in repr(client)
    assert SECRET not in repr(client)


def test_an_async_client_outlives_its_event_loop(server):
    client = AsyncClient(server.url, "hs", secret=SECRET, retries=0)
    assert [asyncio.run(client.predict(text)).request["hypothesis"] for text in "ab"] == ["a", "b"]


def test_cancelling_a_call_hangs_up(server):
    arrived, hung_up = Event(), Event()
    server.script = lambda _: arrived.set() or server.connections[0].recv(1) or hung_up.set()

    async def cancel():
        async with AsyncClient(server.url, "hs") as client:
            call = asyncio.create_task(client.unverified({}))
            await asyncio.to_thread(arrived.wait, 30)
            call.cancel()
            return await asyncio.to_thread(hung_up.wait, 30)

    assert asyncio.run(cancel())


@pytest.mark.parametrize(
    "fault",
    [
        *((code, error(code)) for code in (429, 502, 503, 507)),
        *((200, error(503)), (500, error(500, "Worker died."))),
        *("silence", "reset", "short", "chunk"),
    ],
    ids=str,
)
def test_a_passing_fault_is_retried_so_many_times(server, connect, fault):
    client, server.faults = connect(retries=2), [fault] * 5
    with pytest.raises(ServerError, match="no answer" if isinstance(fault, str) else "hs answered"):
        client.predict("Nice")
    assert len(server.seen) == 3
    assert (client.predict("Nice").label, len(server.seen)) == ("nothate", 6)


@pytest.fixture
def pauses(server, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.5)
    monkeypatch.setattr(blocking.time, "sleep", (pauses := []).append)
    return pauses


def test_pauses_double_up_to_a_limit_and_add_what_the_server_asks(server, pauses):
    dated = ("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT")
    server.faults = [(503, b"", ("Retry-After", "20")), (503, b"", dated), *["silence"] * 4]
    Client(server.url, "hs", secret=SECRET, retries=6).predict("Nice")
    pauses[0] -= 20
    assert all(most / 2 <= pause <= most for pause, most in zip(pauses, [0.5, 1, 2, 4, 8, 8], strict=True))


def test_no_retry_starts_past_the_timeout(server, connect):
    server.faults = [(503, error(503), ("Retry-After", "61"))]
    with pytest.raises(Refused, match="503"):
        connect().predict("Nice")


def test_a_server_that_is_not_there_is_waited_for_only_if_it_was(server, pauses):
    server.script = lambda _: server.stop_listening()
    for _ in range(2):
        with pytest.raises(ServerError, match=r"refused.*is `roundserve serve` running"):
            Client(server.url, "hs", retries=3).unverified({})
        assert len(pauses) == 3


def test_a_request_that_timed_out_is_not_sent_again_and_its_reply_reaches_no_other(server, connect):
    client, gave_up = connect(timeout=0.2), Event()
    server.script = lambda request: (gave_up.wait(30) and 200, signed(request))
    with pytest.raises(ServerError, match="no answer"):
        client.predict("Slow")
    gave_up.set()
    assert (client.predict("Nice").request["hypothesis"], len(server.seen)) == ("Nice", 2)


def test_a_batch_runs_together_keeps_its_order_and_signs_each_reply(server, connect):
    together, texts = Barrier(3, timeout=30), [str(number) for number in range(8)]
    server.script = lambda request: (together.wait() * 0 + 200, signed(request))
    found = connect(concurrency=3).predict_many(iter([*texts, {"hypothesis": "own", "uid": "b-2"}]), uid="a-17")
    asked = [(each.request["hypothesis"], each.request["uid"]) for each in found]
    assert asked == [*((text, "a-17") for text in texts), ("own", "b-2")]
    assert all(verify(each.request, each.reply, task="hs", round_id=4, secret=SECRET) for each in found)
    assert (len({each.request["nonce"] for each in found}), len(server.connections)) == (9, 3)
    assert connect().predict_many([]) == []


def test_a_refused_item_spares_the_others(server, connect):
    server.script = lambda request: (200, signed(request)) if request["hypothesis"] else (422, error(422, "empty"))
    with pytest.raises(PartlyRefused, match=r"2 of 4 items failed, the first at index 1: .*empty") as refusal:
        connect().predict_many(["a", "", "b", ""])
    results = pickle.loads(pickle.dumps(refusal.value)).results
    assert [getattr(each, "label", None) or each.status for each in results] == ["nothate", 422] * 2


@pytest.mark.parametrize(("outcome", "kind"), [((401, error(401)), Refused), ((200, signed({})), VerificationError)])
def test_a_wrong_token_or_signature_ends_a_batch(server, connect, outcome, kind):
    server.faults = [outcome]
    with pytest.raises(kind) as failure:
        connect(concurrency=2).predict_many(["Nice"] * 2000)
    assert (failure.type, len(server.seen) < 2000) == (kind, True)


def test_the_manuals_examples(server, monkeypatch, capsys):
    def script(request):
        is_blank = not request.get("hypothesis", "a").strip()
        reply = signed(request, task="sentiment", labels=["positive", "negative"], label="positive")
        return (422, error(422)) if is_blank else (200, reply)

    server.script, names = script, {"token": "t0ken"}
    monkeypatch.setenv("ROUNDSERVE_SECRET", SECRET)
    code = "\n".join(blocks("client.md", "python")).replace("from roundserve", "from shared")
    exec(code.replace("http://127.0.0.1:8080", server.url), names)
    assert capsys.readouterr().out == "positive 1.0 4\n"
    assert [type(each).__name__ for each in names["results"]] == ["Prediction", "Prediction", "Refused"]
    assert asyncio.run(names["labels"](["a", "b"])) == ["positive"] * 2


def test_with_a_jwks_only_its_keys_count(server, connect):
    client = connect(secret=None, jwks=JWKS)
    with pytest.raises(VerificationError, match="unknown key"):
        client.predict("Nice")
    server.script = lambda request: (200, signed(request, PRIVATE_KEY))
    assert [each.label for each in client.predict_many(["Nice", "Dull"])] == ["nothate"] * 2
    with pytest.raises(ConfigError, match="keys public"):
        connect(jwks="jwks.json")


def test_any_request_can_be_verified(server, connect):
    found = connect().verified({"inputs": ["Nice"]})
    assert found.request == {"inputs": ["Nice"], "receipt": True, "nonce": found.request["nonce"]}
    assert found.reply == signed(found.request)
    for reply in (found.reply, [[{"label": "hate", "score": 1}]]):  # a replay, and an older archive's reply
        server.faults.append((200, reply))
        with pytest.raises(VerificationError):
            connect().verified({"inputs": ["Nice"]})
    with pytest.raises(ConfigError, match="takes a dict"):
        connect().verified(["Nice"])
