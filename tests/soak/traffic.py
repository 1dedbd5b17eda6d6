"""Requests, each with a check that only its own right answer passes."""

import http.client
import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from threading import Event

import pytest
import torch

from shared import verify
from tests.support.checkpoints import WORDS, Reference

from .rig import MARKER

BUSY = "503 with Retry-After"
BAD = [
    ({"text": 7, "note": MARKER}, 422),
    ({"text": f"{MARKER} \ud83c"}, 422),
    ({"text": MARKER, "insight": True, "target": 2}, 422),
    ({"inputs": MARKER, "parameters": {"unknown": 1}}, 422),
    ({"text": MARKER * 20_000}, 413),
    (f'{{"text": "{MARKER}'.encode(), 400),
    (MARKER.encode() + b"\xff", 400),
]


@dataclass
class Call:
    kind: str
    path: str
    body: object
    check: object = None
    status: int = 200

    def outcome(self, server):
        """Return "answered", or the status or the error that came instead. A wrong answer or a hang raises."""
        try:
            status, headers, reply = server.send(self.path, self.body, timeout=300)
        except (ConnectionError, http.client.HTTPException):
            return "cut off"
        if status >= 500:
            return f"{status} with Retry-After" if "Retry-After" in headers else str(status)
        reply = json.loads(reply)
        if isinstance(reply, dict) and reply.get("code", 0) >= 500:  # it failed after its status was sent
            return str(reply["code"])
        assert status == self.status, (self.kind, status, reply)
        if self.check:
            self.check(reply)
        return "answered"


class Traffic:
    other = None
    """Makes a call to one of the other modes, if those are served."""

    def __init__(self, models):
        """Work out with transformers what each of 100 texts must give."""
        chance = random.Random(0)
        self.texts = [" ".join([MARKER, *chance.choices(WORDS, k=chance.randint(2, 30))]) for _ in range(100)]
        classifier, embedder = Reference(models["sentiment"]), Reference(models["embed"], "hidden")
        self.prob = {text: pytest.approx(classifier.prob(text), abs=1e-5) for text in self.texts}
        with torch.no_grad():
            means = {text: embedder.model(**embedder.encode(text))[0][0].mean(0) for text in self.texts}
        self.vector = {text: pytest.approx((mean / mean.norm()).tolist(), abs=1e-5) for text, mean in means.items()}

    def mixed(self, number):
        """The same call for the same number; a tenth are bad."""
        kinds = [self.signed] * 62 + [self.bulk] * 8 + [self.large] * 2 + [self.embed] * 15 + [self.insight] * 3
        kinds[:30] = [self.other or self.signed] * 30
        return random.Random(f"kind {number}").choice(kinds + [self.bad] * 10)(number)

    def signed(self, number):
        (text,) = self._some(number, 1)
        request = {"text": text, "id": number}

        def check(reply):
            assert verify(request, reply, task="sentiment", round_id=1)["prob"] == self.prob[text]

        return Call("signed", "/predictions/sentiment/r1", request, check)

    def bulk(self, number, count=4):
        texts = self._some(number, count)

        def check(reply):
            assert [[each["score"] for each in row] for row in reply] == [self.prob[text] for text in texts]

        return Call("bulk", "/predictions/sentiment/r1", {"inputs": texts}, check)

    def large(self, number):
        return self.bulk(number, 80)

    def embed(self, number):
        texts = self._some(number, 3)

        def check(reply):
            assert (reply["crid"], reply["sentence_embeddings"]) == (number, [self.vector[text] for text in texts])

        return Call("embed", "/predictions/embed", {"crid": number, "sentences": texts}, check)

    def insight(self, number, steps=None):
        (text,) = self._some(number, 1)

        def check(reply):
            assert ([span["text"] for span in reply["spans"]], reply["prob"]) == (text.split(), self.prob[text])

        return Call("insight", "/explanations/sentiment/r1", {"text": text, "steps": steps}, check)

    def bad(self, number):
        body, status = random.Random(number).choice(BAD)
        return Call("bad", "/predictions/sentiment", body, status=status)

    def _some(self, number, count):
        return random.Random(number).choices(self.texts, k=count)


def run_all(server, calls, clients):
    """How often each (kind, outcome) came."""
    with ThreadPoolExecutor(clients) as pool:
        return Counter(pool.map(lambda call: (call.kind, call.outcome(server)), calls))


@contextmanager
def kept_busy(server, call_of, clients):
    """Yields a count of each (kind, outcome), which is whole once the block has ended."""
    stop, outcomes = Event(), Counter()

    def client(first):
        own = Counter()
        for number in count(first, clients):
            if stop.wait(0.02):
                break
            call = call_of(number)
            own[call.kind, call.outcome(server)] += 1
        return own

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client, first) for first in range(clients)]
        try:
            yield outcomes
        finally:
            stop.set()
    outcomes.update(sum((each.result() for each in running), Counter()))
