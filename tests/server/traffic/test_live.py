"""Recording and trials on real servers. The tests of one server run in order, as a week with it would."""

import hashlib
import json
import os
import signal
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import psutil
import pytest

from shared import verify
from shared.examples import default_file, open_store
from shared.examples.records import Filter
from shared.project.trials import TRIALS_FILE
from tests.server.calls import BODY, eventually, files_of, manage, reading
from tests.server.stores import copy_of
from tests.support.checkpoints import SENTENCES
from tests.support.projects import SECRET
from tests.support.servers import serving

from .checks import bins_of, by, unknown_to

pytestmark = pytest.mark.server
UIDS = [f"user-{number}" for number in range(60)]
DROPPED = "roundserve_recording_dropped_total"


def stored(home, source, **where):
    with open_store(home) as store:
        return list(store.stream(Filter(sources=[source], **where)))


def child_of(server, word):
    return next((each for each in psutil.Process(server.process.pid).children() if word in each.cmdline()), None)


def diverted(server):
    return {uid for uid in UIDS if server.ask("/predictions/s", BODY | {"uid": uid})["round_id"] == 2}


def share_of(share):
    """By the formula in docs/traffic.md, which may never change: users would change rounds at an upgrade."""
    return {uid for uid in UIDS if int(hashlib.sha256(f"s/r2:{uid}".encode()).hexdigest()[:12], 16) < share * 16**12}


def listed(run, site, *words):
    return [(row["current"], row["trial"]) for row in map(json.loads, run(site, "list", "--json", *words).splitlines())]


def check_recording(server, home, expected):
    """On a server that has had only its probe."""
    assert "kept in the store of examples for 2 hours" in server.banner
    eventually(lambda: reading(server, "roundserve_scores_total") == 1)
    before = by(server, "roundserve_scores_total", "bin")
    bodies = [{"text": text, "uid": f"user-{at}"} for at, text in enumerate(SENTENCES)]
    replies = [server.ask("/predictions/s", body) for body in bodies]
    plain = server.ask("/predictions/s/r1", SENTENCES[0].encode(), headers={"Roundserve-Uid": "in-a-header"})
    server.ask("/predictions/s", {"text": " "}, 422)
    eventually(lambda: reading(server, "roundserve_recorded_total", task="s", round="r1") == len(bodies) + 1)
    rows = stored(home, "traffic")
    assert [(row.request, row.reply) for row in rows] == [*zip(bodies, replies, strict=True), (SENTENCES[0], plain)]
    assert rows[-1].details["uid"] == "in-a-header"
    for row in rows:
        verify(row.request, row.reply, task="s", round_id=1, secret=SECRET)
        assert row.expires_at - row.created_at == pytest.approx(7200)
    scores = [max(expected[1][text]) for text in (*SENTENCES, SENTENCES[0])]
    assert by(server, "roundserve_scores_total", "bin") - before == bins_of(scores)

    with closing(sqlite3.connect(default_file(home), isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        for _ in range(3):
            server.ask("/predictions/s", BODY)
        eventually(lambda: by(server, DROPPED, "reason") == {"database": 3})
    assert len(stored(home, "traffic")) == len(rows)


@pytest.fixture(scope="class")
def server(site):
    with serving(site, "s", "--backend", "fastapi", "--record", "--retention", "2h") as server:
        yield server


class TestOnFastApi:
    def test_traffic_is_recorded_and_a_locked_database_only_drops(self, server, site, expected):
        check_recording(server, site, expected)

    def test_recording_outlives_its_process_and_keeps_no_token(self, server, site):
        (recorder := child_of(server, "shared.server.traffic.writer")).kill()
        eventually(lambda: not recorder.is_running())
        path = f"/v1alpha1/comments:analyze?key={server.address.token}"
        body = {"comment": {"text": "a day"}, "requestedAttributes": {"POSITIVE": {}}}
        server.ask(path, body | {"doNotStore": True}, auth=False)
        server.ask(path, body, auth=False)
        found = eventually(lambda: [row.request for row in stored(site, "traffic") if "comment" in row.request])
        assert found == [body]
        files = default_file(site).parent.iterdir()
        assert not any(server.address.token.encode() in file.read_bytes() for file in files)

    def test_a_round_that_fails_its_gates_meets_no_traffic(self, server, site, run, expected):
        folder = site.round("s/r2").directory
        rows = ({"text": text, "label": int(np.argmin(prob))} for text, prob in expected[2].items())
        (folder / "wrong.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (folder / "gates.json").write_text(
            json.dumps({"format": 1, "gates": [{"file": "wrong.jsonl", "min_score": 0.5}]})
        )
        try:
            assert "fails its gates" in run(site, "promote", "s/r2", "--share", "50%", status=3)
        finally:
            (folder / "gates.json").unlink()
        assert "current already" in run(site, "promote", "s/r1", "--shadow", status=1)
        assert "no trial to end" in run(site, "promote", "s", "--end-trial", status=1)
        assert manage(server, "GET", "trials") == [] and list(server.address.loaded("s")) == ["r1"]

    def test_a_shadow_runs_what_the_current_round_answers(self, server, site, run, expected):
        assert "no traffic on which" in run(site, "compare", "s/r1", "s/r2", status=1)
        assert "kept in the store of examples for 7 days" in run(site, "promote", "s/r2", "--shadow")
        assert listed(run, site) == [(True, None), (False, "shadow")]
        if sys.platform == "linux":
            threads = child_of(server, "shadow").threads()
            assert {os.sched_getscheduler(each.id) for each in threads} == {os.SCHED_IDLE}
        server.ask("/predictions/s/r1", BODY)  # which names its round
        for text in SENTENCES:
            assert server.ask("/predictions/s", {"text": text})["prob"] == pytest.approx(expected[1][text], abs=1e-5)
        server.ask("/predict", {"inputs": [[text] for text in SENTENCES]})
        eventually(lambda: len(stored(site, "shadow")) == len(SENTENCES) + 1)
        for row in stored(site, "shadow")[:-1]:
            verify(row.request, row.other_reply, task="s", round_id=2, secret=SECRET)
            assert row.other_reply["prob"] == pytest.approx(expected[2][row.request["text"]], abs=1e-5)
        for name in ("requests", "labels", "scores"):
            assert not reading(server, f"roundserve_{name}_total", round="r2")
        assert reading(server, "roundserve_shadow_labels_total", round="r2") == 2 * len(SENTENCES) + 1  # and its probe

    def test_compare_reports_on_that_traffic(self, server, site, run, expected, tmp_path):
        before, after = (np.array(list(expected[number].values())) for number in (1, 2))
        differing = [text for text, a, b in zip(SENTENCES, before, after, strict=True) if a.argmax() != b.argmax()]
        assert differing
        found = json.loads(run(site, "compare", "s/r1", "s/r2", "--json").rpartition("}")[0] + "}")
        assert (found["rows"], found["changed"]) == (2 * len(SENTENCES), 2 * len(differing))
        assert found["drift"]["mean"] == pytest.approx(np.abs(before - after).max(axis=1).mean(), abs=1e-5)
        assert {each["texts"][0] for each in found["examples"]["changed"]} == set(differing)
        label = found["shadow"]["labels"]["positive"]
        assert label["score"] == pytest.approx({"before": before[:, 1].mean(), "after": after[:, 1].mean()}, abs=1e-5)
        assert label["share"] == pytest.approx({"before": before.argmax(1).mean(), "after": after.argmax(1).mean()})
        with open_store(site) as store:
            assert [row.request["text"] for row in store.to_review("a reviewer", Filter(task="s"))] == differing
        report = tmp_path / "report.html"
        printed = run(site, "compare", "s/r1", "s/r2", "--report", report, "--max-changed", "1%", status=3)
        assert "The rounds agree on" in printed and "mean score in s/r1" in report.read_text()
        assert "rows a second" not in (printed + report.read_text()).lower()
        assert "no labels" in run(site, "compare", "s/r1", "s/r2", "--max-regression", "1%", status=1)

    def test_a_shadow_that_is_behind_holds_up_no_reply(self, server, site, run):
        shadow, ran = child_of(server, "shadow"), reading(server, "roundserve_shadow_requests_total")
        shadow.send_signal(signal.SIGSTOP)
        try:
            assert not diverted(server) | diverted(server)
        finally:
            shadow.send_signal(signal.SIGCONT)
        assert "has ended" in run(site, "promote", "s", "--end-trial")
        dropped = reading(server, "roundserve_shadow_dropped_total", reason="behind")
        assert dropped and dropped + reading(server, "roundserve_shadow_requests_total") - ran == 2 * len(UIDS)
        assert not shadow.is_running() and listed(run, site) == [(True, None), (False, None)]
        assert unknown_to(server) == {"roundserve_passed_labels_total"}  # these rounds have no thresholds

    def test_a_share_keeps_each_uid_on_one_round(self, server, site, run):
        run(site, "promote", "s/r2", "--share", "20%")
        assert diverted(server) == share_of(0.2) != set()
        remote = ("--url", server.address.url, "--management-url", server.address.management_url)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ROUNDSERVE_TOKEN", server.address.token)
            patch.setenv("ROUNDSERVE_MANAGEMENT_TOKEN", server.address.management_token)
            assert "and from the next start" in run(site, "promote", "s/r2", "--share", "0.6", *remote)
            assert listed(run, site, *remote) == listed(run, site) == [(True, None), (False, "60%")]
        assert diverted(server) == share_of(0.6) > share_of(0.2)

        def round_of(path, body, uid):
            headers = {"Content-Type": "application/json", "Roundserve-Uid": uid}
            return server.send(path, body, headers=headers)[1]["Roundserve-Round"]

        inside, outside = min(share_of(0.6)), min(set(UIDS) - share_of(0.6))
        for body in ({"inputs": "a day"}, {"inputs": "a day", "model": "s"}):
            assert [round_of("/predict", body, uid) for uid in (inside, outside)] == ["s/r2", "s/r1"]
        assert round_of("/predict", {"inputs": "a day", "model": "s/r1"}, inside) == "s/r1"
        assert round_of("/predictions/s/r1", BODY, inside) == "s/r1"
        assert {server.ask("/predictions/s", BODY)["round_id"] for _ in range(50)} == {1, 2}

    def test_a_clean_stop_writes_what_is_queued(self, server, site):
        for _ in range(5):
            server.ask("/predictions/s", BODY | {"uid": "last"})
        family = psutil.Process(server.process.pid).children()
        server.process.terminate()
        assert server.process.wait() == 0 and not any(each.is_running() for each in family)
        assert [row.request["uid"] for row in stored(site, "traffic")[-5:]] == ["last"] * 5


def test_a_store_takes_up_a_trial_expires_its_traffic_and_ends_it(site, run, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert "--backend fastapi" in run(site, "promote", "s/r2", "--share", "60%")
    store = copy_of(site, tmp_path)
    where = ("--store", store.archives)
    with serving(store, "--backend", "fastapi") as server:
        assert "s/r2 answers 60%" in server.banner and diverted(server) == share_of(0.6)
        assert not default_file(store).exists() and not child_of(server, "shared.server.traffic.writer")
        run(site, "promote", "s/r2", "--shadow", "--retention", "1s", *where)
        assert not diverted(server)
        eventually(lambda: reading(server, "roundserve_recorded_total") == len(UIDS))
        with closing(sqlite3.connect(default_file(store))) as database:  # to open the store would itself purge it
            eventually(lambda: database.execute("SELECT count(*) FROM roundserve_examples").fetchone() == (0,))
        assert "trial of s/r2 has ended" in run(site, "promote", "s/r2", *where)
        assert diverted(server) == set(UIDS) and not child_of(server, "shadow")
        assert listed(run, site, *where) == [(False, None), (True, None)]
    assert not (store.archives / TRIALS_FILE).exists()


def test_torchserve_records_and_says_that_it_runs_no_trial(site, run, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    store = copy_of(site, tmp_path)
    run(site, "promote", "s/r2", "--shadow", "--store", store.archives)
    before = files_of(site), (store.archives / TRIALS_FILE).read_bytes()
    with serving(store, "--record", "--retention", "2h") as server:
        assert "Serving without the trial of s/r2" in server.banner
        check_recording(server, store, expected)
        assert not [name for name in unknown_to(server) if "shadow" not in name and "passed" not in name]
        for flags in (["--shadow"], ["--share", "10%"]):
            assert "--backend fastapi" in run(site, "promote", "s/r2", *flags, "--store", store.archives, status=1)
        assert list(server.address.loaded("s")) == ["r1"]
        assert (files_of(site), (store.archives / TRIALS_FILE).read_bytes()) == before
        server.ask("/predictions/s", BODY | {"uid": "last"})
    assert Counter(str(row.request) for row in stored(store, "traffic"))[str(BODY | {"uid": "last"})] == 1
