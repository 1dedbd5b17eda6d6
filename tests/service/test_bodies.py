"""A body that cannot be read as it was meant is refused by name."""

import gzip
import zlib

import pytest

from shared.archive.protocol import Request
from shared.config import Limits
from shared.errors import BadRequest
from shared.service import wire


def decode(body, content_type):
    return wire.decode(Request(body, content_type), Limits(), takes_plain_text=True)


@pytest.mark.parametrize(
    ("body", "content_type", "named"),
    [
        ("tea".encode("utf-16-le"), "text/plain; charset=UTF-16LE", "utf-16le"),
        ("茶".encode("iso-2022-jp"), 'text/plain;charset="ISO-2022-JP"', "iso-2022-jp"),
        ("thé".encode("utf-16"), "text/plain; charset=utf-16", "utf-16"),
        ('{"text": "tea"}'.encode("utf-16-le"), "application/json; charset=UTF-16LE", "utf-16le"),
        ("目录".encode("gbk"), "text/plain; charset=GBK", "gbk"),  # these bytes are UTF-8 too
        ('{"text": "目录"}'.encode("gbk"), "application/json; charset=GBK", "gbk"),
        (gzip.compress(b"{}", mtime=0), "application/json", "gzipped"),
        (zlib.compress(b"{}"), "application/json", "without Content-Encoding"),
        (b"1" * 5000, "application/json", "too many digits; send it as a string$"),
    ],
    ids=["utf-16", "iso-2022", "utf-16 marked", "utf-16 json", "gbk", "gbk json", "gzip", "deflate", "digits"],
)
def test_the_refusal_names_the_cause(body, content_type, named):
    with pytest.raises(BadRequest, match=named):
        decode(body, content_type)


@pytest.mark.parametrize(
    ("text", "charset"), [("café", "ISO-8859-1"), ("café", "UTF-8"), ("café", "utf8"), ("tea", "Shift_JIS")]
)
def test_utf8_is_read_under_a_clients_default_charset(text, charset):
    assert decode(text.encode(), f"text/plain; charset={charset}") == text
