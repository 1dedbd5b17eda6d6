"""New code around the same weights. tests/releases repacks archives that released code made."""

import json
import shutil

import pytest

from shared.archive.record import Record
from shared.build import freshness, pack
from shared.files import read_member


@pytest.fixture
def upgrade(monkeypatch, tmp_path):
    def change(name, old, new):
        files = pack.runtime_files("standard")
        assert old in files[name].read_text()
        (tmp_path / "new.py").write_text(files[name].read_text().replace(old, new))
        for module in (pack, freshness):
            monkeypatch.setattr(module, "runtime_files", lambda _: files | {name: tmp_path / "new.py"})

    return change


def test_an_upgrade_builds_nothing_and_repacking_needs_no_checkpoint(round, project, model, upgrade, run):
    before, record = round.archive.read_bytes(), Record.load(round.archive)
    shutil.rmtree(model)
    upgrade("shared/signing.py", "import hmac", "import hmac  # newer")
    run(project, "build", "t")
    assert round.archive.read_bytes() == before
    assert json.loads(run(project, "list", "--json")).items() >= {"code": "older", "state": "built"}.items()

    assert "The same answers to 55 requests" in run(project, "build", "t", "--repack", "--locked")
    after = Record.load(round.archive)
    assert b"# newer" in read_member(round.archive, "shared/signing.py")
    assert after.digest == record.digest
    assert [name for name, value in after.files.items() if record.files[name] != value] == ["shared/signing.py"]
    assert json.loads(run(project, "list", "--json")).items() >= {"code": "current", "state": "built"}.items()


def test_code_that_answers_otherwise_is_not_packed(round, project, upgrade, run):
    before = round.archive.read_bytes()
    upgrade("shared/models/tokenizer.py", "self.max_length = max_length", "self.max_length = max_length - 9")
    assert "today's code gives another answer" in run(project, "build", "t", "--repack", status=1)
    assert round.archive.read_bytes() == before
