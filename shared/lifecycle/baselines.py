"""The contract of a build, and of those that it would replace: what is really served, and what was promoted."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import dynabench, schema
from ..archive.record import Record
from ..errors import ConfigError, RoundserveError
from ..keys import KINDS
from ..project.address import Address
from ..project.contract import Contract, has_width, width_in
from ..project.history import events_of
from ..project.project import Project
from ..project.store import Home, Round
from ..server.torchserve.rounds import STAND_IN, running_record
from ..service.recording import probe_body
from ..terminal import printable, say
from .proving import probe_in_process

_TEXT = "It is a good day"
_OWN_LABELS = ["first of a probe", "second of a probe"]
_SCHEMES = {kind.digits: kind.scheme for kind in KINDS} | {40: dynabench.SCHEME}
"""By the length of ``signed``."""
_SIGNS_OF_MODES: list[tuple[dict[str, Any], dict[str, str]]] = [
    (
        {"text": _TEXT},
        {"prob": "sequence_classification", "spans": "entity_linking", "entities": "token_classification"},
    ),
    ({"sentences": [_TEXT]}, {"sentence_embeddings": "embedding", "sparse_embeddings": "sparse_embedding"}),
    ({"context": _TEXT, "hypothesis": "Is it?"}, {"prob": "nli", "text": "question_answering"}),
    ({"query": _TEXT, "documents": [_TEXT]}, {"results": "rerank"}),
]
"""A request, and the mode that each list or text in its reply gives away."""


def contract_of(archive: Path, known: list[Contract] | None = None) -> Contract:
    """An embedder is run for its width, unless it is among the `known`."""
    contract = Contract.of(record := Record.load(archive))
    if not has_width(record):
        return contract
    same = next((each for each in known or () if each.is_same_build(contract) and each.width), None)
    return same or Contract.of(record, probe_in_process(archive))


def baselines_of(home: Home, servers: list[Address], name: str) -> list[Contract]:
    """Those of the round `name`, the servers' first. A task that is neither served nor promoted has no callers."""
    task = name.partition("/")[0]
    served = [each for server in servers if (each := default_on(server, task))]
    promoted = None
    with suppress(ConfigError):  # a promotion is how a wrong choice is mended
        promoted = home.promoted(task)
    if promoted is None or any(each.name == promoted.name for each in served):
        return served
    if promoted.name == name and not promoted.archive.is_file():  # building it would only hold it against itself
        return [*served, *filter(None, [_last_promoted(home, promoted)])]
    return [*served, as_promoted(home, promoted)]


def _last_promoted(home: Home, round: Round) -> Contract | None:
    done = [each for each in events_of(home) if each.task == round.task and each.is_switch and each.outcome == "done"]
    return done[-1].contract if done and done[-1].subject == round.name else None


def as_promoted(home: Home, round: Round) -> Contract:
    """Its archive may have been built or copied anew since, so the history comes first."""
    if last := _last_promoted(home, round):
        return last
    try:
        if round.archive.is_file() or not isinstance(home, Project):
            return contract_of(round.archive)
        from ..build.candidate import candidate

        with candidate(home.round(round.name)) as found:  # never installed: a refusal changes nothing
            return contract_of(found.archive)
    except RoundserveError as error:
        say(printable(f"Warning: no check is made of what would break the callers of {round.name}: {error}"))
        return Contract(round.name)


def default_on(server: Address, task: str) -> Contract | None:
    return contract_on(server, f"{task}/{server.default(task)}") if server.loaded(task) else None


def contract_on(server: Address, name: str, *, stand_in: bool = False) -> Contract:
    """Of a round that the server has loaded."""
    if told := server.described(f"contracts/{name}?stand_in={stand_in}"):
        return schema.read(Contract, told)
    task, version = name.split("/")
    if server.store and (record := running_record(server.loaded(task)[version])):
        reply = server.post(f"predictions/{name}", probe_body(record))[1] if has_width(record) else None
        return Contract.of(record, reply)
    return _from_replies(server, name)


def _from_replies(server: Address, name: str) -> Contract:
    """A TorchServe on another machine shows nothing of an archive but its answers."""

    def ask(body: dict[str, Any]) -> dict[str, Any]:
        status, content = server.post(f"predictions/{name}", body)
        with suppress(ValueError):
            if status == 200 and isinstance(reply := json.loads(content), dict):
                return reply
        return {}

    def contract(mode: str, body: dict[str, Any], reply: dict[str, Any], labels: list[str] | None) -> Contract:
        receipt = reply if "signed" in reply else ask(body | {"receipt": True})
        scheme, width = _SCHEMES.get(len(str(receipt.get("signed")))), width_in(json.dumps(reply).encode())
        return Contract(name.removesuffix(STAND_IN), receipt.get("model"), mode, labels, width, scheme)

    if (reply := ask(body := {"text": _TEXT, "candidate_labels": _OWN_LABELS})).get("labels") == _OWN_LABELS:
        return contract("zero_shot", body, reply, ask({"text": _TEXT}).get("labels", []))
    for request, signs in _SIGNS_OF_MODES:
        reply = ask(request)
        if mode := next((mode for key, mode in signs.items() if isinstance(reply.get(key), list | str)), None):
            return contract(mode, request, reply, reply.get("labels"))
    say(f"Warning: {server.url} does not show what {name} answers, so no check is made of what would break callers")
    return Contract(name.removesuffix(STAND_IN))
