"""A round's gates, through `gates` and `promote`, held to transformers and scikit-learn."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score

from shared.archive.record import Record
from shared.archive.unpacking import unpack
from shared.build.freshness import why_stale
from shared.build.rounds import build, build_selection
from shared.errors import ConfigError
from shared.evaluate.gates.checks import Checks
from shared.evaluate.gates.keeper import Keeper
from shared.evaluate.gates.settings import Gate, read_gates
from shared.evaluate.gates.suite import Case, KindFloor
from shared.pipelines.scorer import Columns, LabelledFile, Prediction
from shared.pipelines.sequence_classification.scoring import MultiLabel
from shared.project.store import Store
from tests.server.calls import files_of
from tests.support.manual import blocks
from tests.support.projects import add_round
from tests.support.servers import serving
from tests.support.tables import write_workbook, write_xlsx

from .conftest import ROUNDS, TEXTS, write_csv, write_jsonl

NAMES = ["negative", "positive"]
OLD, NEW = ROUNDS


@pytest.fixture
def run(run):
    """The two rounds spell and order their labels differently, which gates must see through and callers would not."""

    def allowing_breaks(project, *words, **options):
        return run(project, *words, *["--allow-breaking"] * (words[0] == "promote"), **options)

    return allowing_breaks


@pytest.fixture
def site(project, rounds):
    """A project with both sentiment rounds as they were built, in which the first is promoted."""
    build_selection(rounds, ROUNDS)
    project.archives.mkdir()
    for name in ROUNDS:
        shutil.copytree(rounds.round(name).directory, project.root / "tasks" / name)
        shutil.copy(rounds.round(name).archive, project.archives)
    project.set_current(project.round(OLD))
    return project


@pytest.fixture
def suite(site, positive):
    """The first round has every row right. The second has three of the kind "hard" wrong."""
    before, after = (positive > 0.5).astype(int)
    wrong = np.flatnonzero(before != after)[:3]
    kept = np.sort([*np.flatnonzero(before == after), *wrong])
    kinds = np.array(["hard" if at in wrong or at % 4 == 0 else "easy" for at in kept])
    rows = [{"text": TEXTS[at], "label": NAMES[before[at]], "kind": kind} for at, kind in zip(kept, kinds, strict=True)]
    write_csv(site.root / "suite.csv", rows)
    true, got = before[kept], after[kept]
    return SimpleNamespace(rows=rows, true=true, got=got, kinds=kinds, wrong=np.flatnonzero(true != got))


def set_gate(project, name=NEW, **keys):
    path = project.round(name).directory / "gates.json"
    path.write_text(json.dumps({"format": 1, "gates": [{"file": "suite.csv", **keys}]}))
    return path


def failing(printed):
    """The heading of the numbers of the failing rows, and the numbers."""
    (table,) = [part for part in printed.split("\n\n") if "wanted" in part.partition("\n")[0]]
    heading, *numbers = (line.split()[0] for line in table.splitlines())
    return heading, list(map(int, numbers))


def gates_json(run, project, name=NEW, status=3):
    return json.JSONDecoder().raw_decode(run(project, "gates", name, "--json", status=status))[0]


def test_a_failing_round_is_refused_with_its_rows_and_nothing_changes(site, suite, run, models):
    add_round(site, NEW, models[NEW], max_length=64, workers=2)  # so there is a new archive, which must not be kept
    set_gate(site, kind_column="Kind", min_kind_score=1)
    before = files_of(site)
    printed = run(site, "promote", NEW, status=3)
    assert failing(printed) == ("line", list(suite.wrong + 2))
    assert "FAILED  accuracy of the kind 'hard'" in printed
    assert "'easy'" not in printed
    assert files_of(site) == before

    hard = suite.kinds == "hard"
    set_gate(
        site, kind_column="kind", min_kind_score=1, kinds={"hard": accuracy_score(suite.true[hard], suite.got[hard])}
    )
    assert "passes 1 of 1 gate" in run(site, "promote", NEW)
    assert site.current("sentiment").name == NEW


def test_every_limit_matches_scikit_learn_and_names_the_rows_that_count_against_it(site, suite, run):
    true, got, hard, whole = suite.true, suite.got, suite.kinds == "hard", dict.fromkeys(NAMES, 1)
    floors = {"min_score": 1, "kinds": {"hard": 1}, "min_precision": whole, "min_recall": whole}
    set_gate(site, kind_column="kind", metric="macro_f1", max_regression=0, max_kind_regression=0, **floors)
    found = gates_json(run, site)
    f1, hard_f1 = f1_score(true, got, average="macro"), f1_score(true[hard], got[hard], average="macro")
    expected = {
        ("min_score", None): (f1, true != got),
        ("max_regression", None): (1 - f1, true != got),
        ("kinds", "hard"): (hard_f1, true != got),
        ("max_kind_regression", "hard"): (1 - hard_f1, true != got),
        ("max_kind_regression", "easy"): (0, []),
    }
    for at, name in enumerate(map(str.upper, NAMES)):  # as the round spells them
        expected["min_precision", name] = precision_score(true, got, pos_label=at), (got == at) & (true != at)
        expected["min_recall", name] = recall_score(true, got, pos_label=at), (true == at) & (got != at)
    (gate,) = found["gates"]
    assert {
        (each["key"], each["kind"] or each["label"]): (each["value"], each["lines"]) for each in gate["checks"]
    } == {key: (pytest.approx(value), list(np.flatnonzero(rows) + 2)) for key, (value, rows) in expected.items()}
    assert gate["notes"] == ["No floor is set for 1 kind: 'easy'"]
    assert (found["passed"], found["baseline"]["round"]) == (False, OLD)


def test_rows_have_the_numbers_that_a_person_sees(site, suite, run):
    cells = [list(row.values()) for row in suite.rows]
    above = [["Release tests"], [], ["Text", "Label", "Kind"], []]
    (site.root / "titled.csv").write_text("".join(";".join(row) + "\r\n" for row in above + cells))
    write_workbook(site.root / "titled.xlsx", {"Tests": above + cells})
    (site.root / "array.json").write_text(json.dumps(suite.rows, indent=2))
    write_jsonl(site.root / "lines.jsonl", suite.rows)
    first = {
        "titled.csv": ("line", 5),
        "titled.xlsx": ("row", 5),
        "array.json": ("item", 1),
        "lines.jsonl": ("line", 1),
    }
    gates = [{"file": file, "min_score": 1} for file in first]
    set_gate(site).write_text(json.dumps({"gates": gates}))
    printed = run(site, "gates", NEW, status=3)
    for part, (heading, number) in zip(printed.split(": FAILED")[1:], first.values(), strict=True):
        assert failing(part) == (heading, list(suite.wrong + number))


def test_a_file_s_own_labels_slices_and_ids(site, suite, run):
    theirs = {"negative": "Violating", "positive": "OK"}
    rows = [row | {"label": theirs[row["label"]], "id": f"T{at}", "day": at % 2} for at, row in enumerate(suite.rows)]
    write_csv(site.root / "suite.csv", rows)
    keys = {"slices": ["kind", "Day"], "min_kind_score": 1, "min_recall": {"violating": 0}, "id_column": "id"}
    set_gate(site, **keys)
    assert '"label_map": {"' in run(site, "gates", NEW, status=1)
    set_gate(site, **keys, label_map={"violating": "NEGATIVE", "OK": "positive"})
    (gate,) = gates_json(run, site)["gates"]
    values = {each["kind"]: each["value"] for each in gate["checks"]}
    assert values["day=1"] == pytest.approx(accuracy_score(suite.true[1::2], suite.got[1::2]))
    assert values["kind=easy"] == 1
    assert [each["id"] for each in gate["failing_rows"]] == [f"T{at}" for at in suite.wrong]


def test_no_fall_is_measured_on_the_few_rows_that_the_current_round_can_score():
    interface = SimpleNamespace(labels=["rude", "spam"], takes_plain_text=True, gives_label_set=False)
    scorer = MultiLabel(LabelledFile(interface, Columns("t", None, "l"), [], ()))
    suite = SimpleNamespace(gate=Gate(file="", max_regression=0.01), scorer=scorer, floors=())
    right = scorer.judge("rude", Prediction({}, "", [1.0, 0.0], passed=[True, False]))
    (check,) = Checks(suite, [Case(at, (), [], "", right, None, None if at else right) for at in range(30)], OLD)
    assert not check.passed and "only 1 of 30 rows" in check.words


def test_a_kind_is_the_same_in_any_case_and_stays_text(site, suite, run):
    for at in suite.wrong:
        suite.rows[at] |= {"kind": " HARD"}
    suite.rows.append({"text": "[red]\x1b[2J", "label": "so-so", "kind": "\x1b[2J"})
    write_csv(site.root / "suite.csv", suite.rows)
    set_gate(site, kind_column="kind", kinds={"Hard": 1})
    printed = run(site, "promote", NEW, status=3)
    assert f"on {(suite.kinds == 'hard').sum()} rows" in printed
    assert failing(printed)[1] == [*(suite.wrong + 2), len(suite.rows) + 1]
    assert "[red]" in printed
    assert "\x1b" not in printed


def test_a_row_that_cannot_be_judged_fails_the_gate(site, run):
    (site.root / "suite.csv").write_text("text,label\ngood,positive\nbad,\n,negative\nfine,great\na,b,positive\n")
    set_gate(site, min_score=0)
    printed = run(site, "promote", NEW, status=3)
    assert failing(printed)[1] == [3, 4, 5, 6]
    assert "it has no label" in printed
    assert "'great' is not one of" in printed


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ("", "is empty"),
        ('{"gates": [}', "not valid JSON at line 1"),
        ('{"gates": []}', "'gates' is empty"),
        ('{"gates": ["suite.csv"]}', "must be an object"),
        ('{"format": 2, "tests": []}', "upgrade roundserve"),
        ({}, "sets no limit"),
        ({"max_regression": 0.01}, "limits only falls"),
        ({"min_scor": 1}, "did you mean 'min_score'"),
        ({"min_score": 90}, "from 0 to 1"),
        ({"min_recall": {"positive": 90}}, "from 0 to 1"),
        ({"min_score": 0, "max_regression": 1}, "write one point as 0.01"),
        ({"min_kind_score": 1}, "needs 'kind_column'"),
        ({"min_score": 0, "file": "lost.csv"}, "'lost.csv' is in neither"),
        ({"min_score": 0, "file": "tasks"}, "not a plain file"),
        ({"min_score": 0, "file": "header.csv"}, "has no rows"),
        ({"min_score": 0, "file": "texts.csv"}, "no labels were found"),
        ({"min_score": 0, "metric": "AUC"}, "choose from: accuracy, macro F1"),
        ({"min_score": 0, "text_column": "words"}, "'text_column'"),
        ({"min_recall": {"hate": 0}}, "no such label"),
        ({"min_kind_score": 0, "kind_column": "group"}, "'group'"),
        ({"kinds": {"harder": 0}, "kind_column": "kind"}, "no row is of that kind"),
    ],
)
def test_a_faulty_gate_refuses_with_the_cause(site, suite, run, gate, cause):
    (site.root / "header.csv").write_text("text,label\n")
    (site.root / "texts.csv").write_text("text\ngood\n")
    path = set_gate(site, **gate if isinstance(gate, dict) else {})
    if isinstance(gate, str):
        path.write_text(gate)
    before = files_of(site)
    printed = run(site, "promote", NEW, status=1)
    assert cause in printed
    assert str(path) in printed
    assert files_of(site) == before


def test_a_rollback_is_held_to_floors_and_not_to_falls(site, suite, run):
    write_csv(
        site.root / "suite.csv", [row | {"label": NAMES[n]} for row, n in zip(suite.rows, suite.got, strict=True)]
    )
    site.set_current(site.round(NEW))
    set_gate(site, OLD, min_score=0.5, max_regression=0)
    printed = run(site, "promote", OLD)
    assert "1 of 1 limit met" in printed
    assert "No fall was measured: this goes back from r2" in printed


def test_gates_go_on_to_the_next_round_and_are_never_dropped_unasked(site, suite, run):
    shutil.move(site.root / "suite.csv", site.round(OLD).directory)
    set_gate(site, OLD, min_score=1)
    run(site, "new-round", "sentiment", "--from", "r1")
    third = site.round("sentiment/r3")
    assert [gate.path(third) for gate in read_gates(third)] == [third.directory / "suite.csv"]

    assert f"{OLD} has gates and {NEW} has none" in run(site, "promote", NEW, status=1)
    assert "Skipping the gates" in run(site, "promote", NEW, "--skip-gates")
    assert site.last_gated(site.round(NEW)) is None


def test_a_new_round_with_gates_is_not_current_for_being_the_newest(site, run):
    (site.root / "tasks/sentiment/current").unlink()
    set_gate(site, min_score=1)
    run(site, "new-round", "sentiment")
    assert site.current("sentiment").name == NEW


def test_a_refusal_says_if_the_round_is_current_for_being_the_newest(site, suite, run):
    (site.root / "tasks/sentiment/current").unlink()
    set_gate(site, min_score=1)
    assert f"To prevent that: roundserve promote {OLD}" in run(site, "promote", NEW, status=3)


def test_a_handler_that_gates_cannot_run_is_refused(site, suite, tmp_path):
    set_gate(site, min_score=0)
    round, record = site.round(NEW), tmp_path / "unpacked/roundserve.json"
    unpack(round.archive, record.parent)
    record.write_text(json.dumps(json.loads(record.read_text()) | {"handler": "overriding"}))
    with pytest.raises(ConfigError, match=r"code of its own in handler\.py"):
        Keeper(round, site).run(record.parent)


def test_gates_are_no_input_even_beside_the_weights(project, models):
    round = add_round(project, "s/r1", ".", save_mode="pretrained", max_length=64)
    shutil.copytree(models[OLD], round.directory, dirs_exist_ok=True)
    build(round)
    lock, digest = (round.directory / "round.lock").read_bytes(), Record.load(round.archive).digest
    write_xlsx(round.directory / "suite.xlsx", [{"text": "good", "label": "positive"}])
    set_gate(project, "s/r1", file="suite.xlsx", min_score=1)
    assert why_stale(round) is None
    build(round, force=True)
    assert ((round.directory / "round.lock").read_bytes(), Record.load(round.archive).digest) == (lock, digest)


@pytest.mark.server
def test_a_store_and_a_remote_server_are_gated_by_the_project(site, suite, run, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    store = Store(shutil.copytree(site.archives, tmp_path / "store"))
    store.set_current(store.round(OLD))
    set_gate(site, min_score=0, max_regression=0)
    with serving(store, "--backend", "fastapi") as server:
        address = server.address
        monkeypatch.setenv("ROUNDSERVE_MANAGEMENT_TOKEN", address.management_token)
        monkeypatch.setenv("ROUNDSERVE_TOKEN", address.token)
        remote = ("--url", address.url, "--management-url", address.management_url)
        for flags in (("--store", store.archives), remote):
            assert failing(run(site, "promote", NEW, *flags, status=3))[1] == list(suite.wrong + 2)
        site.round(NEW).archive.unlink()
        assert "this project lacks its build" in run(site, "promote", NEW, *remote, status=1)
        assert (list(address.loaded("sentiment")), store.current("sentiment").name) == (["r1"], OLD)


@pytest.mark.parametrize(
    ("before", "after", "verdicts"), [(0, 0, [True, True]), (0, 1, [False] * 2), (1, 2, [False] * 2)]
)
def test_false_alarms_count_where_there_is_nothing_to_find(before, after, verdicts):
    """F1 is 0 on such rows, with false alarms and without."""
    interface = SimpleNamespace(labels=["rude", "spam"], takes_plain_text=True, gives_label_set=False)
    scorer = MultiLabel(LabelledFile(interface, Columns("t", None, "l"), [], ()))
    gate = Gate(file="", kind_column="k", min_kind_score=1, max_kind_regression=0.05)
    suite = SimpleNamespace(gate=gate, scorer=scorer, floors=(), kind_floors={"polite": KindFloor("kinds", 1)})

    def verdict(is_alarm):
        return scorer.judge("", Prediction({}, "", [float(is_alarm), 0.0], passed=[is_alarm, False]))

    cases = [Case(at, ("polite",), [], "", verdict(at < after), None, verdict(at < before)) for at in range(10)]
    assert [each.passed for each in Checks(suite, cases, OLD)] == verdicts


def test_the_manual_s_gates_are_read(project, models):
    round = add_round(project, OLD, models[OLD])
    for text in blocks("gates.md", "json"):
        (round.directory / "gates.json").write_text(text)
        files = [gate["file"] for gate in json.loads(text)["gates"]]
        for file in files:
            (project.root / file).touch()
        assert [gate.file for gate in read_gates(round)] == files
