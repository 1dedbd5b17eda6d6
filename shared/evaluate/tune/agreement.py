"""How far a variant's answers are from fp32's, as `compare` would judge them."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ...archive.protocol import Request, Response
from ...client import message_of
from ...errors import DataError, ServerError
from ...pipelines.metrics import counted
from ...pipelines.scorer import Scorer
from ...terminal import say


@dataclass(frozen=True)
class Agreement:
    share: float
    """Of the rows, those that keep their answer."""
    mean_drift: float
    most_drift: float


class Reference:
    """The requests that fp32 answered, and its answers."""

    def __init__(self, scorer: Scorer, requests: Sequence[Request], responses: Sequence[Response]) -> None:
        self.scorer = scorer
        self.requests = [request for request, each in zip(requests, responses, strict=True) if each.status == 200]
        self._answers = [scorer.read(json.loads(each.body)) for each in responses if each.status == 200]
        if refused := [message_of(each.body) for each in responses if each.status != 200]:
            if not self.requests:
                raise DataError(f"the round refuses every row: {refused[0]}")
            say(f"Leaving out {counted(len(refused), 'row')} that the round refuses: {refused[0]}")

    def agreement(self, responses: Sequence[Response]) -> Agreement:
        """Of the responses to `requests`."""
        same, drifts = 0, []
        for exact, response in zip(self._answers, responses, strict=True):
            if response.status != 200:
                raise ServerError(f"refuses a row that fp32 answers: {message_of(response.body)}")
            answer = self.scorer.read(json.loads(response.body))
            same += not self.scorer.changed(exact, answer)
            drifts.append(self.scorer.drift(exact, answer))
        return Agreement(same / len(drifts), statistics.fmean(drifts), max(drifts))
