"""The store's behaviour, on both databases."""

import json
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from shared.errors import Conflict, Forbidden, InvalidField, NotFound
from shared.examples import open_store
from shared.examples.records import NO_ANSWER, Filter, Rule
from tests.examples.made import attempt, question, traffic, validated

SQL = "'); DROP TABLE roundserve_examples; -- %s :name ? \\"


def test_an_exchange_comes_back_exactly(store):
    request = {"z": 1, "hypothesis": f"\0 \ud800 😀 {SQL}", "a": [10**30, 1e20, 1.0, -0.0, 5e-324, True, None]}
    saved = store.save(attempt(request=request, label=SQL, author=SQL, other_round=2, other_reply=request))
    found = store.get(saved.id)
    assert json.dumps(found.request) == json.dumps(found.other_reply) == json.dumps(request)
    assert (found.label, found.author) == (SQL, SQL)
    assert store.page(Filter(author=SQL)) == [found]
    for odd in (Filter(author="' OR ''='"), Filter(task="\0"), Filter(round=10**30), Filter(ids=[10**30])):
        assert store.page(odd) == []


def test_a_repeated_attempt_keeps_one_row_and_traffic_keeps_each(store):
    first = validated(store, attempt(other_round=2, other_reply={"label": "negative"}))
    again = store.save(attempt(label=None, said="negative"))
    assert (again.id, again.label, again.status, again.other_round) == (first.id, "negative", "validated", 2)
    assert (first.fooled, again.fooled) == (True, False)
    assert store.save(attempt(label="positive")).reviews == ()
    assert store.save_all([attempt(), attempt(author="other"), attempt(round=2), traffic(), traffic()]) == 4
    assert store.get(first.id).label == "positive"


def test_a_question_asked_with_another_answer_is_the_same_attempt(store):
    def asked(answer, **changes):
        request = {"context": "In the shed.", "hypothesis": "Where?", "answer": answer}
        return store.save(question("", "", answer, said="shed", request=request, **changes))

    first, second = asked("the shed", other_round=2, other_reply={}), asked(NO_ANSWER)
    assert (first.id, first.fooled, second.fooled, second.label) == (second.id, False, True, "")
    assert second.other_reply is None  # it was signed for the earlier request
    assert store.relabel(first.id, {"text": "shed", "start": 7}).fooled is False
    with pytest.raises(InvalidField, match="character 2"):
        store.relabel(first.id, {"text": "shed", "start": 2})


def test_writers_at_once_keep_one_row(store):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: store.save(attempt()).id, range(12)))) == store.count() == 1


def test_a_batch_is_saved_whole_or_not_at_all(store):
    with pytest.raises(InvalidField, match="author"):
        store.save_all([*[traffic()] * 600, attempt(author="a\0b")])
    assert store.count() == 0


def test_pages_and_streams_miss_nothing(store):
    store.save_all(traffic(str(at), round=at % 2) for at in range(1200))
    odd, seen, after = [str(at) for at in range(1, 1200, 2)], [], None
    while page := store.page(Filter(round=1), after=after, limit=250):
        seen, after = seen + [each.request["hypothesis"] for each in page], page[-1].id
        store.save(traffic("late", round=1))
    assert seen == odd[::-1]
    stream = store.stream(Filter(round=1))
    first = next(stream)
    store.save(traffic("too late", round=1))
    assert [each.request["hypothesis"] for each in (first, *stream)] == [*odd, "late", "late", "late"]


def test_a_stream_holds_few_large_rows_at_a_time(store, monkeypatch):
    monkeypatch.setattr("shared.examples.reading._BATCH_CHARACTERS", 100_000)
    store.save_all([traffic("x" * 50_000)] * 100)
    next(store.stream())  # compiles the queries
    tracemalloc.start()
    ids, (_, peak) = [each.id for each in store.stream(newest_first=True)], tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (ids, peak < 2_500_000) == (list(range(100, 0, -1)), True)


def test_reviews(store):
    id = store.save(attempt()).id
    store.save_all([attempt("unsaid", None), attempt("forged", verified=False), traffic()])
    assert store.to_review("writer") == []
    assert [each.id for each in store.to_review("first")] == [id]
    with pytest.raises(Forbidden):
        store.review(id, "writer", "agree")
    assert [store.review(id, "first", "agree").status for _ in range(2)] == ["pending"] * 2
    assert store.to_review("first") == []
    statuses = [store.review(id, "second", verdict).status for verdict in ("disagree", "flag", "agree")]
    assert statuses == ["disputed", "disputed", "validated"]
    assert store.relabel(id, "negative", by="writer").status == "validated"
    with pytest.raises(Forbidden):
        store.relabel(id, "positive", by="first")
    assert store.relabel(id, "positive", by="writer").reviews == ()
    with pytest.raises(Conflict):
        store.review(id, "first", "agree", label="negative")


def test_another_spelling_of_a_name_is_the_same_person(store):
    id = store.save(attempt(author="Writer ")).id
    assert store.to_review("wRITER") == []
    with pytest.raises(Forbidden):
        store.review(id, "writer", "agree")
    assert [store.review(id, name, "agree").status for name in ("First", "first")] == ["pending"] * 2
    assert store.to_review("FIRST") == []


def test_an_attempt_on_two_rounds_is_reviewed_once(store):
    first, second, other = (store.save(each).id for each in (attempt(), attempt(round=2), attempt("Else.")))
    assert [each.id for each in store.to_review("first")] == [first, other]
    store.review(first, "first", "agree")
    assert (store.count_to_review("first"), store.count_to_review("second")) == (1, 2)
    store.review(second, "second", "agree")
    assert store.count(Filter(status="validated")) == 2
    assert store.save(attempt(round=3)).status == "validated"
    assert [each.id for each in store.to_review("first")] == [other]


def test_an_objection_follows_an_attempt_to_the_next_round(store):
    store.review(store.save(attempt()).id, "first", "disagree")
    store.save(attempt(round=2))
    store.save_all([attempt(round=3, source="import")])
    other_label = store.save(attempt(label="positive", round=4))
    assert other_label.reviews == ()
    store.relabel(other_label.id, "negative")
    assert [each.status for each in store.stream()] == ["disputed"] * 4


def test_no_copy_of_an_attempt_or_of_a_request_in_review_is_put_up(store):
    store.save_all([attempt("Mine.", None), traffic("Shadowed.", source="shadow", differs=True)])
    store.save_all(map(traffic, ["Mine.", "Shadowed.", "Twice.", "Twice."]))
    assert [store.put_up_for_review(Filter()) for _ in range(2)] == [1, 0]
    assert [each.request["hypothesis"] for each in store.to_review("writer")] == ["Shadowed.", "Twice."]


def test_the_first_reviewer_of_traffic_proposes_its_label(store):
    shadow = {"source": "shadow", "other_round": 2, "other_reply": {"label": "negative"}}
    id = store.save(traffic(differs=True, **shadow)).id
    alike = store.save(traffic("Alike.", differs=False, **shadow)).id
    store.save(traffic(request={"inputs": ["a", "b"]}, differs=True, **shadow))
    assert len(list(store.shadow_pairs("sentiment", 1, 2))) == 3
    assert [each.id for each in store.to_review("proposer")] == [id]
    with pytest.raises(NotFound):
        store.propose(alike, "proposer", "negative")
    with pytest.raises(InvalidField, match="propose"):
        store.review(id, "first", "agree")
    assert store.propose(id, "proposer", "negative").fooled is True
    with pytest.raises(Conflict):
        store.propose(id, "first", "positive")
    with pytest.raises(Forbidden):
        store.review(id, "proposer", "agree")
    assert [store.review(id, name, "agree").status for name in ("first", "second")] == ["pending", "validated"]
    assert store.put_up_for_review(Filter(differs=False)) == 1
    assert [each.id for each in store.to_review("first")] == [alike]
    store.review(alike, "first", "flag")
    assert store.to_review("second") == []


def test_the_summary_follows_the_rule(store, store_url):
    validated(store, attempt("fooled"))
    validated(store, attempt("right", said="negative"))
    validated(store, attempt("forged", verified=False))
    store.review(validated(store, attempt("disputed")).id, "third", "disagree")
    store.save_all([attempt("waiting"), attempt("unsaid", None), attempt(label=None, round=2), traffic()])
    first, second = store.summary()
    assert (first.total, first.validated, first.disputed, first.failed, first.pending) == (6, 2, 1, 1, 1)
    assert (first.judged, first.fooled, first.validated_error_rate) == (4, 3, 1 / 4)
    assert (second.round, second.validated_error_rate) == (2, None)
    with open_store(None, store_url, rule=Rule(agreements=2, objections=1)) as lenient:
        assert lenient.summary()[0].validated_error_rate == 2 / 4


def test_only_its_author_deletes_and_an_id_is_never_reused(store):
    id = validated(store, attempt()).id
    with pytest.raises(Forbidden):
        store.delete(id, by="first")
    store.delete(id, by="writer")
    with pytest.raises(NotFound):
        store.get(id)
    again = store.save(attempt())
    assert (again.id > id, again.reviews) == (True, ())


def test_expired_rows_are_hidden_and_then_purged(store, store_url):
    store.save_all([*[traffic(expires_at=time.time() - 1)] * 501, traffic(expires_at=time.time() + 600), traffic()])
    assert (store.count(), store.purge(), store.purge(), store.count()) == (2, 501, 0, 2)
    store.save(traffic(expires_at=1))
    open_store(None, store_url).close()
    assert store.purge() == 0


def test_erasing_by_a_field_takes_just_those_rows(store):
    uids = ["17", 17, "170", "1_", "é%\0", None]
    store.save_all(traffic(request={"hypothesis": "17", "uid": uid}) for uid in uids)
    store.save_all(
        [traffic(request="17"), traffic(details={"uid": "17"}), traffic(request={"uid": "17"}, expires_at=1)]
    )
    assert store.erase(Filter(), {"uid": "17"}, dry_run=True) == 4
    assert [store.erase(Filter(), {"uid": uid}) for uid in ("%", "17", "é%\0")] == [0, 4, 1]
    assert store.count() == 4


@pytest.mark.parametrize(
    ("reply", "label", "fooled"),
    [
        ({"labels": ["A", "b"], "label": "A"}, "a", False),
        ({"labels": ["a", "b"], "label": "a"}, "c", None),
        ({"labels": ["a", "b"], "label": "a", "passed": ["b", "a"]}, ["a", "b"], False),
        ({"labels": ["a", "b"], "label": "a", "passed": ["a"]}, [], True),
        ({"labels": ["a"], "label": "a", "passed": []}, "not a", False),
        ({"labels": ["a"], "label": "a", "passed": []}, "a", True),
        ([1, 2], "a", None),
    ],
)
def test_what_fools_a_classifier(reply, label, fooled):
    from shared.examples import labels

    assert labels.fooled("sequence_classification", reply, label) is fooled
