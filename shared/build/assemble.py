"""One build, from a round's inputs to an archive. It runs in a process of its own, which takes its memory with it."""

import atexit
import gc
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from threading import Thread

from .. import dynabench, ed25519
from ..archive.record import ARCHIVE_FORMAT, HandlerKind, Record, hash_files
from ..config import CONFIG_FILE, RoundConfig
from ..errors import BuildError, ConfigError, RoundserveError
from ..files import failed_write, read_json_object
from ..pipelines import mode_named
from ..project.lock import Lock, Pin
from ..project.project import RoundFolder
from ..project.secrets import ensure_private_key
from ..terminal import working
from .inputs import decisive, round_code, round_digest
from .interface import interface_of
from .pack import add_runtime, copy_files, library_versions, pack
from .trial import handler_kind

_NEARLY_FULL = 2**16


def disk_is_full(folder: Path) -> bool:
    return folder.is_dir() and shutil.disk_usage(folder).free < _NEARLY_FULL


def assemble(round: RoundFolder, pins: Mapping[str, Pin], archive: Path) -> None:
    """Write `archive`, whose folder is scratch space. Models come from the commits in `pins`."""
    if "torch" in sys.modules:  # most of that memory is spent already
        return _assemble(round, pins, archive)
    outcome = archive.with_name("error.pickle")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, env=environment) as process:
        assert process.stdin
        pickle.dump((outcome, round, pins, archive), process.stdin)
        process.stdin.flush()
        status = process.wait()
    if outcome.exists() and outcome.stat().st_size:
        raise pickle.loads(outcome.read_bytes())
    if status:
        raise BuildError("the build was killed, as when memory runs out" if status < 0 else "the build failed as above")
    return None


def check_signature(config: RoundConfig, handler: HandlerKind) -> None:
    """Refuse a scheme that the round could not sign with."""
    pipeline = mode_named(config.mode).pipeline
    if config.signature == dynabench.SCHEME and pipeline.signs and not pipeline.signs_for_dynabench:
        raise ConfigError(f"{dynabench.SCHEME} cannot sign a reply of the mode {config.mode}; leave 'signature' out")
    if config.signature == ed25519.SCHEME and handler == "hand-written":
        raise ConfigError(
            f"the round has a hand-written handler, whose replies nothing would sign with {ed25519.SCHEME}; "
            "have it extend RoundHandler, or leave 'signature' out"
        )


def _assemble(round: RoundFolder, pins: Mapping[str, Pin], archive: Path) -> None:
    contents = archive.with_name("contents")
    code = round_code(round)
    # Copied first, so that the record is true even if a file is edited during the build.
    copy_files(
        {"settings.py": round.root / "settings.py", **code, CONFIG_FILE: round.directory / CONFIG_FILE}, contents
    )
    config = RoundConfig.load(contents / CONFIG_FILE)
    try:
        pipeline = mode_named(config.mode).pipeline
        mode_settings = config.read_mode_keys(pipeline.settings_type)
        check_signature(config, kind := handler_kind(round))
    except ConfigError as error:
        raise ConfigError(f"{round.directory / CONFIG_FILE}: {error}") from None
    sources = hash_files(contents)

    from .builder import Builder  # loads torch

    builder = Builder(round, contents, pins, keep_pretrained=kind != "standard")
    pipeline.build(builder, mode_settings)
    with working(f"Packing {round.archive.name}"):
        settings, hashes = decisive(read_json_object(contents / CONFIG_FILE)), hash_files(contents)
        lock = Lock(
            digest=round_digest(hashes, settings, sources if kind == "standard" else ()),
            settings=settings,
            code={name: sources[name] for name in code},
            inputs=builder.pins,
            libraries=library_versions(),
        )
        lock.save(contents)
        add_runtime(contents, kind)
        record = Record(
            format=ARCHIVE_FORMAT,
            task=round.task,
            round_id=round.number,
            mode=config.mode,
            digest=lock.digest,
            handler=kind,
            models=builder.models,
            interface=interface_of(contents, builder.models),
            libraries=lock.libraries,
            built_from=builder.stamps,
            files=hash_files(contents, known=hashes),
        )
        record.save(contents)
        pack(contents, archive)
    ensure_private_key(record)  # whoever builds it may open it before it is installed


def _main() -> None:
    gc.set_threshold(100_000)  # much of a build is imports, which leave little garbage
    atexit.register(gc.freeze)  # or Python spends over a second collecting torch and transformers as it exits
    outcome, *arguments = pickle.load(sys.stdin.buffer)
    # The pipe closes when the parent dies, however it dies.
    Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
    try:
        _assemble(*arguments)
    except Exception as error:
        if disk_is_full(outcome.parent):  # there is no room for the outcome, and the parent names this cause
            sys.exit(1)
        if not isinstance(error, RoundserveError | OSError):
            if not failed_write(error):
                raise
            error = BuildError(str(error))
        outcome.write_bytes(pickle.dumps(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    _main()
