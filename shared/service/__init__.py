"""One round, ready to answer: bytes in, bytes out. Every host is a thin adapter over this."""

from .lanes import Ticket
from .service import Service, Steps
from .wire import Request, Response

__all__ = ["Request", "Response", "Service", "Steps", "Ticket"]
