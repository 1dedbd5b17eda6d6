"""Clients that verify what they get. Like `verify`, `Client` needs only the standard library and rfc8785."""

from .asynchronous import AsyncClient
from .blocking import Client
from .connections import base_url, call
from .replies import PartlyRefused, Refused, message_of, parse_reply
from .results import Answer, Exchange, Explanation, Prediction, Ranking, Tagged, Verified

__all__ = [
    "Answer", "AsyncClient", "Client", "Exchange", "Explanation", "PartlyRefused", "Prediction", "Ranking", "Refused",
    "Tagged", "Verified", "base_url", "call", "message_of", "parse_reply",
]  # fmt: skip
