"""The queue, the recorder, the flags and the file of trials, with no server."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from shared.archive.protocol import Response
from shared.archive.record import Record
from shared.errors import ConfigError
from shared.examples import open_store
from shared.project.trials import TRIALS_FILE, read_trials
from shared.server.launch import Launch
from shared.server.torchserve.limits import remark_on_recording
from shared.server.traffic.answers import answers_in, disagree
from shared.server.traffic.recorder import Recorder
from shared.service.recording import Outbox, Recording, exchange_of
from tests.examples.postgres import postgres, postgres_url  # noqa: F401
from tests.server.calls import eventually
from tests.support.projects import add_round, as_request, ask, open_round


@pytest.fixture
def record(site):
    return Record.load(site.round("s/r1").archive)


def exchange(record, text="tea", reply=b'{"label": "good"}'):
    return exchange_of(record, as_request({"text": text}), Response(200, reply, {}), None, 60)


def counting(counts):
    return lambda metric, value, labels: counts.update({labels.get("reason", "stored"): value})


def test_the_queue_is_bounded_in_bytes_and_counts_every_drop(record, tmp_path):
    with closing(Outbox(str(tmp_path / "nobody"), counting(counts := Counter()), capacity=250_000)) as outbox:
        outbox.put(exchange(record, "a" * 300_000))
        assert counts == {"queue_full": 1}
        for _ in range(5):
            outbox.put(exchange(record, "a" * 100_000))
        eventually(lambda: counts.total() == 6)
        before = counts["no_recorder"]
        outbox.put(exchange(record, "a" * 100_000))  # there is room again
    assert counts["no_recorder"] == before + 1 and counts.total() == 7


def test_postgresql_takes_traffic_once_it_is_there(record, site, tmp_path, postgres_url):  # noqa: F811
    socket_folder = postgres_url.partition("host=")[2].partition("&")[0]
    url = postgres_url.replace(socket_folder, str(link := tmp_path / "pg"))
    launch, counts = Launch(site, {}, False, {}, tmp_path, Recording(1, 60), url), Counter()
    with Recorder(launch) as recorder, closing(Outbox(recorder.socket, counting(counts))) as outbox:
        outbox.put(exchange(record, "lost"))
        eventually(lambda: counts == {"database": 1})
        link.symlink_to(socket_folder)
        outbox.put(exchange(record, reply=b"not JSON"))
        outbox.put(exchange(record, text := "'); DROP TABLE x; --\0"))
    assert counts == {"database": 1, "unreadable": 1, "stored": 1}
    with open_store(None, url) as store:
        assert [row.request for row in store.stream()] == [{"text": text}]
    log = launch.log.read_text()
    assert "Traffic is dropped" in log and "lost" not in log and "not-a-real-password" not in log


def test_a_share_of_the_traffic_is_recorded():
    assert 800 < sum(Recording(0.1, 60).draws() for _ in range(10_000)) < 1200  # six standard deviations


def test_an_archive_that_cannot_record_on_torchserve_is_named(record, capsys):
    remark_on_recording(record)
    assert not capsys.readouterr().err
    remark_on_recording(replace(record, files={}))
    assert "build s/r1 --repack" in capsys.readouterr().err


def test_each_label_that_passes_is_counted(project, models, expected):
    counts = Counter()
    round = add_round(project, "s/r1", models[1], thresholds={"positive": 0.49})
    service = open_round(
        round, sink=lambda metric, value, labels: counts.update({(metric.name, labels.get("label")): value})
    )
    ask(service, {"inputs": list(expected[1])})
    passing = sum(prob[1] >= 0.49 for prob in expected[1].values())
    assert counts["roundserve_passed_labels_total", "positive"] == passing > 0
    assert counts["roundserve_scores_total", None] == len(expected[1]) > passing


def scored(first, second, label, **more):
    return {"labels": ["a", "b"], "prob": [first, second], "label": label, **more}


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        (scored(0.9, 0.1, "a"), {"labels": ["B", "A"], "prob": [0.4, 0.6], "label": "A"}, False),
        (scored(0.9, 0.1, "a"), scored(0.9, 0.1, "a", passed=[]), False),
        (scored(0.7, 0.3, "a"), scored(0.7, 0.3, "b", passed=["b"]), True),
        (scored(0.9, 0.6, "a", passed=["a", "b"]), scored(0.9, 0.4, "a", passed=["a"]), True),
        (scored(0.9, 0.8, "a", passed=["a", "b"]), scored(0.8, 0.9, "b", passed=["a", "b"]), False),
        (scored(0.02, 0.01, "a", passed=[]), scored(0.01, 0.02, "b", passed=[]), False),
        ([{"label": "stars", "score": 3.1}], [{"label": "stars", "score": 3.12}], False),
        ([{"label": "stars", "score": 3.1}], [{"label": "stars", "score": 3.4}], True),
        ({"text": "shed", "prob": 0.9}, {"text": "", "prob": 0.9}, True),
        ([[1.0, 0.0]], [[2.0, 0.01]], False),
        ([[1.0, 0.0]], [[1.0, 1.0]], True),
    ],
)
def test_what_counts_as_a_disagreement(first, second, differ):
    assert disagree(*answers_in("any", first), *answers_in("any", second)) is differ


@pytest.mark.parametrize(
    "words",
    [
        "promote s/r2 --share 10",
        "promote s/r2 --share 1",
        "promote s/r2 --share 0%",
        "promote s/r2 --share 10% --shadow",
        "promote s/r2 --shadow --retention 7",
        "serve --record --retention 0d",
        "serve --record --retention 1month",
        "serve --record-share 101%",
    ],
)
def test_a_doubtful_share_or_time_is_refused(run, site, words, capsys):
    with pytest.raises(SystemExit):
        run(site, *words.split())
    assert "argument --" in capsys.readouterr().err


def test_a_retention_needs_something_to_store(run, site):
    assert "--record" in run(site, "serve", "--retention", "1d", status=1)
    assert "--shadow" in run(site, "promote", "s/r2", "--share", "5%", "--retention", "1d", status=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"format": 2}, "upgrade roundserve"),
        ({"trials": [{"task": "s", "baseline": "r1", "candidate": "r2", "digest": "", "share": 10}]}, "at most 1"),
    ],
)
def test_a_faulty_file_of_trials_is_named(tmp_path, content, cause):
    (tmp_path / TRIALS_FILE).write_text(json.dumps(content))
    with pytest.raises(ConfigError, match=f"{TRIALS_FILE}.*{cause}"):
        read_trials(tmp_path)
