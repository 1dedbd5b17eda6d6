import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from shared import VerificationError, verify
from shared.cli._main import main
from shared.errors import ConfigError
from shared.keys import Key, Keyring, PrivateKey, public_keys, read_keys, secrets_path, write_keys
from shared.project.secrets import ensure_secret, rotate_key
from tests.support.servers import environment

from .cases import JWKS, PRIVATE_KEY, REPLY, REQUEST, SECRET, node, signed


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("ROUNDSERVE_SECRETS_FILE", str(tmp_path / "config/secrets.json"))
    return secrets_path()


def test_the_first_source_wins(path, monkeypatch):
    def secret(task="hate-speech", round_id=4):
        return Keyring(task, round_id).signing_key().secret

    with pytest.raises(ConfigError, match="no secret: set ROUNDSERVE_SECRET_HATE_SPEECH_R4 or"):
        secret()
    write_keys(path, [Key("old"), Key("file")])
    monkeypatch.setenv("ROUNDSERVE_SECRET", "")
    assert secret() == "file"
    monkeypatch.setenv("ROUNDSERVE_SECRET", "all")
    assert secret() == "all"
    monkeypatch.setenv("ROUNDSERVE_SECRET_HATE_SPEECH_R4", "own")
    assert [secret(), secret(round_id=2), secret("nli")] == ["own", "all", "all"]


def test_the_file_is_random_and_private_whatever_the_umask(path):
    umask = os.umask(0)
    try:
        ensure_secret()
        assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
        rotate_key()
        ensure_secret()
    finally:
        os.umask(umask)
    assert path.stat().st_mode & 0o777 == 0o600
    first, second = read_keys(path)
    assert first.secret != second.secret
    assert len(bytes.fromhex(first.secret)) == 32


def test_a_key_signs_then_verifies_then_is_refused(path, capsys):
    write_keys(path, [Key(SECRET)])
    keyring = Keyring("hs", 4)
    old = keyring.signing_key()
    assert main(["keys", "rotate"]) == 0
    new = keyring.signing_key()
    assert new != old
    for reply in (REPLY, signed(REQUEST, new.secret)):
        verify(REQUEST, reply, task="hs", round_id=4)
    assert main(["keys", "retire", old.id]) == 0
    with pytest.raises(VerificationError, match="retired"):
        verify(REQUEST, REPLY, task="hs", round_id=4)
    assert main(["keys", "list"]) == 0
    shown = capsys.readouterr()
    rows = [(line.split()[0], line.split()[2]) for line in shown.out.splitlines()]
    assert rows == [(old.id, "verifies"), (new.id, "signs"), *[(old.id, "retired"), (new.id, "signs")] * 2]
    assert not any(key.secret in shown.out + shown.err for key in (old, new))
    script = """import fs from "node:fs"; const { liveSecrets } = await import(process.argv[1]);
        console.log(JSON.stringify(liveSecrets(fs.readFileSync(0, "utf8"))))"""
    assert json.loads(node(script, json.loads(path.read_text()))) == [new.secret]


@pytest.mark.parametrize(("key_id", "cause"), [(Key(SECRET).id, "keys rotate` first"), (SECRET, "no key with that id")])
def test_a_refused_retirement_changes_nothing(path, capsys, key_id, cause):
    write_keys(path, [Key(SECRET)])
    assert main(["keys", "retire", key_id]) == 1
    message = capsys.readouterr().err
    assert cause in message
    assert SECRET not in message
    assert read_keys(path) == [Key(SECRET)]


@pytest.mark.parametrize("text", ['{"format": 1, "keys": ["hunter2"]}', '{"keys": [{"secret": "hunter2"', "hunter2"])
def test_a_damaged_file_is_neither_shown_nor_overwritten(path, capsys, text):
    path.parent.mkdir()
    path.write_text(text)
    assert main(["keys", "rotate"]) == 1
    assert "hunter2" not in capsys.readouterr().err
    assert path.read_text() == text


def test_rotation_warns_of_a_variable_that_wins(monkeypatch, capsys):
    monkeypatch.setenv("ROUNDSERVE_SECRET_HS_R4", "own")
    assert main(["keys", "rotate"]) == 0
    assert "ROUNDSERVE_SECRET_HS_R4 is set" in capsys.readouterr().err


def test_rotation_follows_a_link(path, tmp_path):
    write_keys(tmp_path / "real.json", [Key(SECRET)])
    path.parent.mkdir()
    path.symlink_to(tmp_path / "real.json")
    assert [Key(SECRET), rotate_key()] == read_keys(tmp_path / "real.json")


def test_rotation_does_not_take_the_file_from_its_owner(path, monkeypatch):
    write_keys(path, [Key(SECRET)])
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    with pytest.raises(ConfigError, match="another user"):
        rotate_key()


def test_rotations_at_once_lose_no_key(path):
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda _: rotate_key(), range(6)))
    assert set(read_keys(path)) == set(made)


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", -signal.SIGKILL),
        # The kernel refuses the write part of the way through, as it does on a full disk.
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", 1),
    ],
    ids=["killed", "no room"],
)
@pytest.mark.fault
def test_a_failed_rotation_leaves_the_file_whole(path, fault, status):
    write_keys(path, [Key(SECRET)])
    before = path.read_bytes()
    script = f"import os, resource, sys, shared.cli._main as cli; {fault}; sys.exit(cli.main(['keys', 'rotate']))"
    done = subprocess.run([sys.executable, "-B", "-c", script], env=environment(), capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert path.read_bytes() == before
    assert all(each.stat().st_mode & 0o077 == 0 for each in path.parent.iterdir() if each.stat().st_size)
    assert [Key(SECRET), rotate_key()] == read_keys(path)


def test_javascript_does_not_quote_a_faulty_secrets_file():
    script = """const { liveSecrets } = await import(process.argv[1]);
        try { liveSecrets('{"keys": [{"secret": hush}]}') } catch (error) { console.log(error.message) }"""
    assert node(script) == "the secrets file is not valid JSON\n"


@pytest.fixture
def keys(capsys):
    """Returns the standard output and error of `roundserve keys WORDS`."""

    def run(*words, status=0):
        capsys.readouterr()
        assert main(["keys", *words]) == status
        return capsys.readouterr()

    return run


def test_a_private_key_signs_then_verifies_then_is_refused(path, keys):
    write_keys(path, [Key(SECRET)])
    assert "rotate --signature ed25519" in keys("public", status=1).err
    secrets, keyring = path.read_bytes(), Keyring("hs", 4, PrivateKey)
    shown = [keys("rotate", "--signature", "ed25519")]
    old = keyring.signing_key()
    assert "keys rotate` first" in keys("retire", old.id, status=1).err
    shown.append(keys("rotate", "--signature", "ed25519"))
    new = keyring.signing_key()
    both = json.loads(keys("public").out)
    assert [each["kid"] for each in both["keys"]] == [old.id, new.id]
    assert all(verify(REQUEST, signed(REQUEST, key), task="hs", round_id=4, jwks=both) for key in (old, new))

    shown += [keys("retire", old.id), keys("public")]
    left = json.loads(shown[-1].out)
    assert left == {"keys": both["keys"][1:]}
    for cause, options in (("unknown key", {"jwks": left}), ("retired", {})):
        assert verify(REQUEST, signed(REQUEST, new), task="hs", round_id=4, **options)
        with pytest.raises(VerificationError, match=cause):
            verify(REQUEST, signed(REQUEST, old), task="hs", round_id=4, **options)
    assert [line.split()[2] for line in keys("list").out.splitlines()] == ["signs", "retired", "signs"]
    assert not any(key.secret in str(shown) for key in (old, new))
    assert (path.read_bytes(), PrivateKey.path().stat().st_mode & 0o777) == (secrets, 0o600)


def test_a_plain_rotation_renews_each_kind_that_is_in_use(path, keys):
    keys("rotate")
    assert not PrivateKey.path().exists()
    keys("rotate", "--signature", "ed25519")
    keys("rotate")
    assert [len(read_keys(kind.path(), kind)) for kind in (Key, PrivateKey)] == [2, 2]


def test_a_copy_of_the_secrets_file_has_private_keys_of_its_own(path, keys, monkeypatch):
    write_keys(path, [Key(SECRET)])
    first = rotate_key(PrivateKey)
    write_keys(copy := path.with_name("copy.json"), [Key(SECRET)])
    monkeypatch.setenv("ROUNDSERVE_SECRETS_FILE", str(copy))
    keys("rotate")
    assert rotate_key(PrivateKey).secret != first.secret
    assert read_keys(path.with_name("private_keys.json"), PrivateKey) == [first]


def test_neither_kind_of_file_passes_for_the_other(path, keys, monkeypatch):
    write_keys(path, [Key("ab" * 32)])
    monkeypatch.setenv("ROUNDSERVE_PRIVATE_KEYS_FILE", str(path))
    assert '"private_keys"' in keys("rotate", "--signature", "ed25519", status=1).err
    assert read_keys(path) == [Key("ab" * 32)]


def test_the_jwks_has_the_keys_that_rounds_would_sign_with(keys, monkeypatch):
    monkeypatch.setenv("ROUNDSERVE_SECRET", "ab" * 32)
    assert public_keys() == {"keys": []}
    on_file = rotate_key(PrivateKey)
    monkeypatch.setenv("ROUNDSERVE_PRIVATE_KEY_HS_R4", PRIVATE_KEY.secret.upper() + "\n")
    assert [each["kid"] for each in public_keys()["keys"]] == [PRIVATE_KEY.id, on_file.id]
    monkeypatch.setenv("ROUNDSERVE_PRIVATE_KEY", PRIVATE_KEY.secret)
    assert public_keys() == JWKS
    monkeypatch.setenv("ROUNDSERVE_PRIVATE_KEY", "hunter2")
    message = keys("public", status=1).err
    assert "ROUNDSERVE_PRIVATE_KEY must be 64 hex digits" in message and "hunter2" not in message


@pytest.mark.parametrize(("format", "secret", "cause"), [(1, "hunter2", "private_keys"), (2, "ab" * 32, "pgrade")])
def test_a_faulty_file_of_private_keys_is_neither_shown_nor_overwritten(path, keys, format, secret, cause):
    path.parent.mkdir()
    PrivateKey.path().write_text(text := json.dumps({"format": format, "private_keys": [{"secret": secret}]}))
    message = keys("rotate", status=1).err
    assert cause in message and secret not in message
    assert PrivateKey.path().read_text() == text
