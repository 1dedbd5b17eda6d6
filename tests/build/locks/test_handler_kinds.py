"""Whether a handler has code of its own is decided by what it does when it is loaded."""

import pytest

from shared.build.rounds import build
from shared.build.trial import handler_kind
from shared.errors import BuildError, RoundserveError
from tests.support.projects import CHECKOUT, HANDLER, add_round

BY_HAND = "def handle(data, context):\n    return data\n"
CASES = {
    "with a comment": (f"# def postprocess(self, data): ...\n{HANDLER}", "standard"),
    "under another name": ("import shared as s\nimport csv\nclass H(s.RoundHandler):\n    pass\n", "standard"),
    "a comment names ours": (f"# Unlike RoundHandler, this is a function.\n{BY_HAND}", "hand-written"),
    "the documented one": ((CHECKOUT / "tests/support/handwritten_handler.py").read_text(), "hand-written"),
    "a patched method": (f"{HANDLER}\nHandler.postprocess = lambda self, data: data\n", "overriding"),
    "a patched base": (f"{HANDLER}\nRoundHandler.postprocess = lambda self, data: data\n", "overriding"),
    "a patched helper": (f"{HANDLER}\nimport shared.fields\nshared.fields.text = str\n", "overriding"),
    "a patched library": (f"{HANDLER}\nimport numpy\nnumpy.exp = lambda values: values\n", "overriding"),
    "through a module beside it": ("from base import Base\n\nclass Handler(Base):\n    pass\n", "overriding"),
    "needs a library of the server's": (f"import not_installed_here\n{HANDLER}", "overriding"),
}
BASE = "from shared import RoundHandler\n\nclass Base(RoundHandler):\n    def inference(self, data):\n        pass\n"


@pytest.mark.parametrize(("source", "kind"), CASES.values(), ids=CASES)
def test_the_kind(project, source, kind):
    round = add_round(project, "t/r1", "unused", source)
    if "from base" in source:
        (round.directory / "base.py").write_text(BASE)
    assert handler_kind(round) == kind


@pytest.mark.parametrize(
    ("source", "message"), [(f"{HANDLER}\nclass Other: ...\n", "defines 2 classes"), ("def (", "handler.py line 1")]
)
def test_a_handler_that_torchserve_could_not_load_is_refused(project, source, message):
    with pytest.raises(BuildError, match=message):
        handler_kind(add_round(project, "t/r1", "unused", source))


def test_a_hand_written_handler_cannot_promise_a_public_key(project, checkpoint):
    with pytest.raises(RoundserveError, match="nothing would sign with ed25519"):
        build(add_round(project, "t/r1", checkpoint("bert"), BY_HAND, signature="ed25519"))
