"""The exported folders, and what their handlers do beyond the wire contract."""

import base64
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import venv

import pytest
import yaml

from shared.errors import ArchiveError, ConfigError
from shared.export.folder import PLATFORMS, export, lambda_sizes
from shared.hosts.aws_lambda import MAX_REPLY_BYTES, LambdaHandler, UnsupportedEvent
from shared.hosts.huggingface import EndpointHandler, Refused
from shared.verification import verify
from tests.conformance.hosts import Runtime
from tests.support.checkpoints import Reference
from tests.support.manual import blocks
from tests.support.projects import CHECKOUT, HANDLER, SECRET, add_round
from tests.support.servers import roundserve

REQUEST = {"hypothesis": "It is a good day"}
BODY = json.dumps(REQUEST)


def exported(round, platform="lambda", **options):
    folder = round.root / "-".join([round.task, platform, *options])
    export(round, PLATFORMS[platform], folder, **options)
    return folder


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def url_event(path, body, method="POST", **headers):
    context = {"http": {"method": method}}
    return {"version": "2.0", "rawPath": path, "requestContext": context, "headers": headers, "body": body}


@pytest.fixture(scope="module")
def sentiment(module_project, checkpoint):
    return add_round(module_project, "sentiment/r1", checkpoint("bert"))


@pytest.fixture(scope="module")
def expected(checkpoint):
    return pytest.approx(Reference(checkpoint("bert")).prob(REQUEST["hypothesis"]), abs=1e-5)


@pytest.fixture(scope="module")
def folder(sentiment):
    done = roundserve(sentiment.root, "export", "sentiment", "--for", "lambda", "--out", "new/out")
    assert (done.returncode, done.stdout) == (0, "new/out\n"), done.stderr
    assert "ROUNDSERVE_SECRET" in done.stderr
    return sentiment.root / "new/out"


@pytest.fixture(scope="module")
def handler(folder):
    return LambdaHandler(folder)


@pytest.fixture(scope="module")
def embed_folder(module_project, checkpoint):
    encoder = checkpoint("bert", "hidden", hidden_size=384, num_hidden_layers=1)
    return exported(add_round(module_project, "embed/r1", encoder, mode="embedding"))


def test_an_onnx_round_runs_from_its_requirements_alone_and_writes_nothing(folder, expected, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python, home = tmp_path / "venv/bin/python", tmp_path / "home"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", "-r", folder / "requirements.txt"], check=True)
    installed = subprocess.check_output([*pip, "freeze"], text=True).lower().replace("_", "-").split()
    home.mkdir()
    before = files_in(folder)

    with Runtime("lambda", folder, python, {"HOME": str(home), "ROUNDSERVE_SECRET": "from-the-function"}) as runtime:
        reply = json.loads(runtime.call(url_event("/", BODY))["result"]["body"])
        insight = runtime.call(REQUEST | {"insight": True})["result"]

    assert sorted(installed) == sorted((folder / "requirements.txt").read_text().split()), "everything is pinned"
    assert not [each for each in installed if each.startswith(("torch", "transformers"))]
    assert verify(REQUEST, reply, task="sentiment", round_id=1, secret="from-the-function")["prob"] == expected
    assert insight["code"] == 422
    assert "add --insights" in insight["message"]
    assert (files_in(folder), files_in(home)) == (before, {})
    every_mode = "from shared.pipelines import embedding, entity_linking, question_answering"
    subprocess.run([python, "-BEc", every_mode], cwd=folder, check=True)


def test_the_folder_holds_no_secret_and_does_not_start_without_one(folder, monkeypatch, tmp_path):
    assert not [path for path, content in files_in(folder).items() if SECRET.encode() in content]
    monkeypatch.setitem(os.environ, "ROUNDSERVE_SECRETS_FILE", str(tmp_path / "absent"))
    with pytest.raises(ConfigError, match="ROUNDSERVE_SECRET_SENTIMENT_R1"):
        LambdaHandler(folder)


def test_the_handler_may_be_edited_but_the_model_may_not(folder, tmp_path, expected):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "handler.py").write_text("# edited")
    assert LambdaHandler(copy)(REQUEST)["prob"] == expected
    (copy / "tokenizer.json").write_text("{}")
    with pytest.raises(ArchiveError, match="damaged or altered"):
        LambdaHandler(copy)


def test_insights_add_the_weights_and_torch_for_cpus(sentiment, folder):
    full = exported(sentiment, insights=True)
    lines = (full / "requirements.txt").read_text().splitlines()
    assert [(each / "remainder.safetensors").exists() for each in (folder, full)] == [False, True]
    assert {"captum", "transformers"} <= {line.partition("==")[0] for line in lines}
    assert next(line for line in lines if line.startswith("torch==")).endswith("+cpu")
    assert 'CMD ["handler.handler"]' in (full / "Dockerfile").read_text()


@pytest.mark.parametrize(
    "event",
    [
        {"httpMethod": "POST", "path": "/score", "headers": None, "body": BODY, "requestContext": {}},
        {"httpMethod": "POST", "path": "/predictions/sentiment/", "headers": {"Content-Type": None}, "body": BODY},
        url_event("/prod/predictions/sentiment/r1", BODY),
        url_event("/", base64.b64encode(BODY.encode()).decode()) | {"isBase64Encoded": True},
        {"body": BODY},
        {"body": REQUEST},
        {"body": BODY, "headers": ["Content-Type: application/json"], "path": 1, "requestContext": {"http": None}},
    ],
    ids=["v1", "v1 by route", "v2 with a stage", "function URL", "test event", "parsed body", "ill-typed parts"],
)
def test_every_kind_of_http_event(handler, expected, event):
    result = handler(event)
    assert (result["statusCode"], result["isBase64Encoded"]) == (200, False)
    assert result["headers"].pop("X-Request-Id")
    assert result["headers"] == {"Content-Type": "application/json", "Roundserve-Round": "sentiment/r1"}
    assert verify(REQUEST, json.loads(result["body"]), task="sentiment", round_id=1)["prob"] == expected


@pytest.mark.parametrize(
    ("event", "status", "named"),
    [
        ({"httpMethod": "POST", "headers": {"Content-Type": "application/json"}}, 400, "JSON"),
        (url_event("/", None), 422, "empty"),
        (url_event("/", "not base64!") | {"isBase64Encoded": True}, 400, "base64"),
        (url_event("/", "tea \ud83c"), 400, "UTF-8"),
        (url_event("/", None, "GET"), 405, "POST"),
        (url_event("/predictions/sentiment/r2", BODY), 404, "this function has sentiment/r1"),
        (url_event("/explanations", BODY), 422, "--insights"),
    ],
)
def test_an_error_is_a_status_code(handler, event, status, named):
    result = handler(event)
    assert result["statusCode"] == status
    assert named in json.loads(result["body"])["message"]


def test_a_direct_invocation_gets_the_reply_or_the_error_itself(handler, expected):
    assert handler(REQUEST | {"body": "an unknown field"})["prob"] == expected
    assert handler(REQUEST["hypothesis"])["prob"] == expected
    assert [handler(event)["code"] for event in ({}, None, {"hypothesis": "tea \ud83c"})] == [422] * 3
    assert handler(url_event("/prod/ping", None, "GET"))["statusCode"] == 200


def test_a_reply_past_lambdas_limit_is_compressed_or_else_refused(embed_folder):
    embed = LambdaHandler(embed_folder)
    request = {"crid": 7, "sentences": [str(number) for number in range(2048)]}
    body = json.dumps(request)

    packed = embed(url_event("/", body, **{"accept-encoding": "gzip, br"}))
    as_openai = embed(url_event("/v1/embeddings", json.dumps({"input": request["sentences"]})))

    assert (packed["headers"]["Content-Encoding"], packed["isBase64Encoded"]) == ("gzip", True)
    assert len(json.dumps(packed)) <= MAX_REPLY_BYTES
    reply = json.loads(gzip.decompress(base64.b64decode(packed["body"])))
    assert (reply["crid"], len(reply["sentence_embeddings"])) == (7, 2048)
    assert embed(url_event("/", body))["statusCode"] == embed(request)["code"] == as_openai["statusCode"] == 413
    assert "fewer texts" in json.loads(as_openai["body"])["error"]["message"]


def balancer_event(body, **headers):
    context = {"elb": {"targetGroupArn": "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/a/1"}}
    return {"requestContext": context, "httpMethod": "POST", "path": "/", "body": json.dumps(body), **headers}


def test_a_load_balancer_has_a_smaller_limit_and_may_list_its_headers(embed_folder):
    embed = LambdaHandler(embed_folder)
    few, more, most = ({"sentences": [str(number) for number in range(count)]} for count in (150, 300, 900))
    accepts = {"multiValueHeaders": {"accept-encoding": ["br", "gzip"]}}

    plain, refused = (embed(balancer_event(each, headers={})) for each in (few, more))
    packed, too_large = (embed(balancer_event(each, **accepts)) for each in (more, most))

    assert (plain["statusDescription"], plain["headers"]["Content-Type"]) == ("200 OK", "application/json")
    assert (refused["statusCode"], too_large["statusCode"]) == (413, 413)
    assert "load balancer's limit" in refused["body"]
    assert (packed["multiValueHeaders"]["Content-Encoding"], "headers" in packed) == (["gzip"], False)
    assert len(json.dumps(packed)) <= 10**6
    unlimited = embed(url_event("/", json.dumps(more)))["body"]
    assert gzip.decompress(base64.b64decode(packed["body"])).decode() == unlimited


MESSAGE = {"messageId": "m-1", "receiptHandle": "AQEB", "body": BODY, "eventSource": "aws:sqs"}


@pytest.mark.parametrize(
    "event",
    [
        {"Records": [MESSAGE]},
        [MESSAGE],
        {"Records": [{"EventSource": "aws:sns", "Sns": {"Message": BODY}}]},
        {"eventSource": "aws:kafka", "records": {}},
        {"deliveryStreamArn": "arn", "records": []},
        {"source": "my.app", "detail-type": "review", "detail": REQUEST},
        {"awslogs": {"data": ""}},
        {"requestContext": {"condition": "Success"}, "requestPayload": REQUEST},
    ],
    ids=["SQS", "pipe", "SNS", "Kafka", "Firehose", "EventBridge", "Logs", "destination"],
)
def test_a_delivery_fails_so_that_its_sender_keeps_it(handler, event):
    with pytest.raises(UnsupportedEvent, match=r"Edit handler\.py"):
        handler(event)


def test_a_request_may_have_a_field_named_as_a_deliverys(handler, expected):
    assert handler(REQUEST | {"Records": 3})["prob"] == expected


def test_the_manuals_handler_for_a_queue(handler, expected):
    stored = {}
    names = {"_round": handler, "store": stored.__setitem__}
    exec(blocks("serverless.md", "python")[0], names)
    faulty = [MESSAGE | {"messageId": name, "body": body} for name, body in (("m-2", "{}"), ("m-3", "{"))]
    result = names["handler"]({"Records": [MESSAGE, *faulty]}, None)
    assert result == {"batchItemFailures": [{"itemIdentifier": "m-2"}, {"itemIdentifier": "m-3"}]}
    assert (list(stored), stored["m-1"]["prob"]) == (["m-1"], expected)


def test_the_sam_template_is_private_and_asks_for_a_secret_only_to_sign(folder, embed_folder):
    signing, embedding = (yaml.safe_load((each / "template.yaml").read_text()) for each in (folder, embed_folder))
    function = signing["Resources"]["Round"]
    assert (folder / function["Metadata"]["Dockerfile"]).is_file()
    assert function["Properties"]["FunctionUrlConfig"] == {"AuthType": "AWS_IAM"}
    secret = function["Properties"]["Environment"]["Variables"]["ROUNDSERVE_SECRET"]
    assert secret == {"Fn::Sub": "{{resolve:secretsmanager:${SecretId}}}"}
    assert signing["Parameters"].keys() - embedding["Parameters"].keys() == {"SecretId"}
    assert "Environment" not in embedding["Resources"]["Round"]["Properties"]


def test_the_templates_sizes_cover_what_the_manual_measured():
    rows = re.findall(r"(?m)^\| `\w+/r\d` \|(.*)\|$", (CHECKOUT / "docs/serverless.md").read_text())
    assert len(rows) >= 5
    for row in rows:
        size, load, large, peak, insight, insight_peak, *given = (
            float(cell.replace(",", "").strip() or 0) for cell in row.split("|")
        )
        memory, timeout = lambda_sizes(size, has_torch=bool(insight))
        assert [memory, timeout] == given
        assert memory >= 1.2 * max(peak, insight_peak)
        assert timeout >= min(900, 1.5 * (load + max(10 * large, insight)))


def test_an_endpoint_takes_each_request_in_inputs(sentiment, embed_folder, expected):
    folder = exported(sentiment, "huggingface")
    classify, embed = EndpointHandler(str(folder)), EndpointHandler(str(embed_folder))

    for body in (REQUEST, {"inputs": REQUEST}, {"inputs": REQUEST, "parameters": {}}):
        assert verify(REQUEST, classify(body), task="sentiment", round_id=1)["prob"] == expected
    assert [each["score"] for each in classify({"inputs": REQUEST["hypothesis"]})[0]] == expected
    assert embed({"inputs": ["a"], "dimensions": 3}) == embed({"inputs": {"sentences": ["a"], "dimensions": 3}})
    with pytest.raises(Refused, match=r'"code":422.*top_k'):
        embed({"inputs": "a", "parameters": {"top_k": 1}})
    lines = (folder / "requirements.txt").read_text().split()
    assert "tokenizers" in lines, "the endpoint's own version must stay"
    assert any(line.startswith("onnxruntime==") for line in lines)


def test_an_endpoint_gives_bare_embeddings_only_if_so_exported(module_project, sentiment, embed_folder):
    folder = exported(module_project.round("embed"), "huggingface", bare_embeddings=True)
    program = "import handler, json; print(json.dumps(handler.EndpointHandler('.')({'inputs': ['a', 'b']})))"
    bare = json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=folder))
    own = EndpointHandler(str(embed_folder))({"inputs": ["a", "b"]})
    assert bare == [pytest.approx(each) for each in own["sentence_embeddings"]]
    with pytest.raises(ConfigError, match="for an embedding round"):
        exported(sentiment, "huggingface", bare_embeddings=True)


@pytest.mark.parametrize("code", [HANDLER + "    def postprocess(self, data): ...\n", "def handle(data, context): ..."])
def test_a_round_with_its_own_code_is_refused_by_name(project, checkpoint, code):
    round = add_round(project, "custom/r3", checkpoint("bert"), handler=code, save_mode="pretrained")
    with pytest.raises(ConfigError, match="custom/r3 has code of its own"):
        export(round, PLATFORMS["lambda"], project.root / "out")
    assert not (project.root / "out").exists()


def test_a_folder_in_use_is_left_alone(sentiment, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(ConfigError, match="not an empty folder"):
            export(sentiment, PLATFORMS["lambda"], out)
    assert files_in(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_failed_export_leaves_nothing(module_project, embed_folder, tmp_path):
    round = module_project.round("embed")
    with pytest.raises(ConfigError, match="gives no insights"):
        export(round, PLATFORMS["lambda"], tmp_path, insights=True)
    round.archive.write_bytes(round.archive.read_bytes().replace(b"WordPiece", b"WordPeace"))
    with pytest.raises(ArchiveError, match="damaged"):
        export(round, PLATFORMS["lambda"], tmp_path)
    assert not list(tmp_path.iterdir())
