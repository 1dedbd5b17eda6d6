"""One round, ready to answer: bytes in, bytes out. Every host is a thin adapter over this."""

from .service import Service

__all__ = ["Service"]
