"""Zero-shot classification, held to transformers' pipeline."""

import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients

from shared import VerificationError, verify
from shared.errors import BuildError, ConfigError
from tests.support.checkpoints import SENTENCES, WORDS, Reference
from tests.support.projects import add_round, ask, open_round

NLI = ("contradiction", "entailment", "neutral")
LABELS = ["soup", "a film", "cat", "très bon"]
BODY = {"text": SENTENCES[0], "candidate_labels": LABELS}


def zero_shot_round(project, model, name="topics/r1", **keys):
    return open_round(add_round(project, name, model, mode="zero_shot", **keys))


@pytest.fixture(scope="module")
def model(checkpoint):
    return checkpoint("roberta", labels=NLI)


@pytest.fixture(scope="module")
def service(module_project, model):
    return zero_shot_round(module_project, model)


@pytest.fixture(scope="module")
def theirs(model):
    return transformers.pipeline("zero-shot-classification", str(model))


def assert_same(reply, expected, labels):
    by_label = dict(zip(expected["labels"], expected["scores"], strict=True))
    assert reply["labels"] == labels
    assert reply["prob"] == pytest.approx([by_label[each] for each in labels], abs=1e-5)
    assert reply["label"] == expected["labels"][0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"multi_label": True},
        {"candidate_labels": LABELS[:1]},
        {"hypothesis_template": "{0} is {{all}} of {0}"},
        {"candidate_labels": ["{0.__class__}", "{}"]},
    ],
)
def test_scores_are_the_pipelines_in_the_requests_order(service, theirs, options):
    options = {"candidate_labels": LABELS} | options
    for text in [*SENTENCES, "good day " * 400]:
        reply = ask(service, {"text": text, **options})
        assert_same(reply, theirs(text, **options), options["candidate_labels"])
        assert reply["truncated"] is (len(text) > 1000)


def test_the_signature_covers_the_labels_and_the_template(service):
    reply = verify(BODY, ask(service, BODY), task="topics", round_id=1)
    for change in ({"candidate_labels": LABELS[::-1]}, {"hypothesis_template": "Not {}."}, {"multi_label": True}):
        with pytest.raises(VerificationError):
            verify(BODY | change, reply, task="topics", round_id=1)


def test_inputs_has_the_pipelines_shape(service, theirs):
    parameters = {"candidate_labels": "soup, a film,cat", "multi_label": True}
    expected = [each | {"scores": pytest.approx(each["scores"], abs=1e-5)} for each in theirs(SENTENCES, **parameters)]
    assert ask(service, {"inputs": SENTENCES, "parameters": parameters}) == expected
    assert ask(service, {"inputs": SENTENCES[0], "parameters": parameters}) == expected[0]


def test_a_round_gives_defaults_and_counts_only_its_own_labels(project, checkpoint):
    model = checkpoint(labels=("entailment", "not_entailment"))
    defaults = {"candidate_labels": LABELS, "hypothesis_template": "It is {}.", "multi_label": True}
    counted = []
    round = add_round(project, "topics/r1", model, mode="zero_shot", **defaults)
    service = open_round(round, sink=lambda metric, value, labels: counted.append((metric.name, labels.get("label"))))
    theirs = transformers.pipeline("zero-shot-classification", str(model))
    reply = ask(service, SENTENCES[0])
    assert_same(reply, theirs(SENTENCES[0], **defaults), LABELS)
    assert reply["passed"] == [label for label, prob in zip(LABELS, reply["prob"], strict=True) if prob >= 0.5]
    own = {"candidate_labels": ["secret", "plan"], "multi_label": False}
    assert_same(ask(service, {"text": "tea", **own}), theirs("tea", **defaults | own), own["candidate_labels"])
    passed = {("roundserve_passed_labels_total", label) for label in reply["passed"]}
    assert {each for each in counted if each[1]} == {("roundserve_labels_total", reply["label"]), *passed}


@pytest.mark.parametrize(
    ("change", "status", "named"),
    [
        ({"candidate_labels": None}, 422, "candidate_labels"),
        ({"candidate_labels": []}, 422, "empty"),
        ({"candidate_labels": ","}, 422, "empty"),
        ({"candidate_labels": ["a", " "]}, 422, "candidate_labels[1]"),
        ({"candidate_labels": ["a", "b", "a"]}, 422, '"a" twice'),
        ({"multi_label": "true"}, 422, "multi_label"),
        *(({"hypothesis_template": each}, 422, "{} where") for each in ("none", "{", "{0.__class__}", "{:>999999999}")),
        ({"hypothesis_template": "{}" * 40_000, "candidate_labels": ["a" * 90_000]}, 413, "shorten"),
        ({"text": "good day " * 400, "candidate_labels": list(map(str, range(300)))}, 413, "tokens"),
        ({"insight": True, "target": "dog"}, 422, "target"),
    ],
)
def test_mistakes_are_named(service, change, status, named):
    assert named in ask(service, BODY | change, status)["message"]


def test_labels_beside_inputs_are_sent_to_parameters(service):
    assert '"parameters"' in ask(service, {"inputs": "tea", "candidate_labels": LABELS}, 422)["message"]


def test_an_insight_is_captums_on_the_text_with_the_hypothesis_held(service, model):
    reference = Reference(model)
    encoded = reference.encode(BODY["text"], "This example is cat.")
    baseline = encoded.input_ids.masked_fill(torch.tensor([each == 0 for each in encoded.sequence_ids()]), 1)
    captum = LayerIntegratedGradients(lambda ids: reference.model(ids).logits, reference.model.roberta.embeddings)
    totals = captum.attribute(encoded.input_ids, baseline, target=NLI.index("entailment"), n_steps=8)[0].sum(-1)
    reply = ask(service, BODY | {"insight": True, "target": "cat", "steps": 8})
    assert reply["importances"] == pytest.approx((totals / totals.norm()).tolist(), abs=1e-4)
    assert [span["text"] for span in reply["spans"]] == ["The", "soup", "was", "cold", "."]
    assert (reply["target"], "cat" in reply["words"]) == (2, True)


def test_occlusion_is_the_fall_in_the_labels_log_odds(service, theirs):
    words = ["tea", "good", "day"]

    def odds(kept):
        return torch.tensor(theirs("".join(f" {each}" for each in kept), ["cat"])["scores"]).logit().item()

    falls = torch.tensor([odds(words) - odds([each for each in words if each != word]) for word in words])
    body = {"text": " tea good day", "candidate_labels": ["cat"], "insight": True, "method": "occlusion"}
    found = [span["importance"] for span in ask(service, body)["spans"]]
    assert found == pytest.approx((falls / falls.norm()).tolist(), abs=1e-3)


def test_int8_checked_decides_as_fp32_does(project, service, model):
    checked = zero_shot_round(project, model, precision="int8-checked")
    for at in range(20):
        body = {"text": " ".join(WORDS[at : at + 4]), "candidate_labels": LABELS, "multi_label": bool(at % 2)}
        ours, exact = ask(checked, body), ask(service, body)
        assert (ours["label"], ours.get("passed")) == (exact["label"], exact.get("passed"))


def test_a_model_must_say_which_output_is_entailment(project, checkpoint):
    with pytest.raises(BuildError, match="name it in 'entailment_label'"):
        zero_shot_round(project, checkpoint())
    with pytest.raises(ConfigError, match="hypothesis_template"):
        zero_shot_round(project, checkpoint(), hypothesis_template="It is.")
    reply = ask(zero_shot_round(project, checkpoint(), entailment_label="POSITIVE"), BODY | {"candidate_labels": "cat"})
    assert reply["prob"] == pytest.approx(
        Reference(checkpoint()).prob(BODY["text"], "This example is cat.")[1:], abs=1e-5
    )
