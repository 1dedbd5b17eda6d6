"""The lock of an archive of format 1, which holds none. It is worked out from what such an archive does record."""

import json
import re
from pathlib import Path, PurePosixPath

from ..archive.record import Record, digest_of
from ..config import CONFIG_FILE
from ..errors import ConfigError
from ..files import read_member
from ..models.spec import PRETRAINED_FILE
from ..pipelines.entity_linking.documents import read_documents
from ..project.lock import Lock, Pin
from ..project.project import RoundFolder
from .inputs import STAMP, decisive, files_of, hashes_of, round_code, stamp_of
from .sources.fetch import model_files

_COMMIT_DIGITS = 40
_IN_HUB_CACHE = re.compile(r"/models--(.+)/snapshots/([0-9a-f]{40})/")
"""An old sentence-transformers model keeps its encoder in a subfolder, which was recorded by its path."""


def lock_of(round: RoundFolder, archive: Path, record: Record) -> Lock:
    settings = json.loads(read_member(archive, CONFIG_FILE))
    commits = {spec.source: spec.revision for spec in record.models.values() if len(spec.revision) == _COMMIT_DIGITS}
    inputs = {}
    for name in (key.removeprefix(STAMP) for key in record.built_from if key.startswith(STAMP)):
        if cached := _IN_HUB_CACHE.search(name):
            commits[cached[1].replace("--", "/")] = cached[2]
        else:
            inputs[name] = _local_pin(round, name, archive, record, settings.get("documents", "documents.jsonl"))
    for name, commit in commits.items():
        inputs[name] = Pin(commit, settings.get("revision") if name == settings["model_name"] else None)
    added = {"settings.py", "handwritten_entry.py"} - round_code(round).keys()  # by the build, not by the round
    code = {key: sha for key, sha in record.files.items() if re.fullmatch(r"[^./][^/]*\.py", key) and key not in added}
    return Lock(digest=record.digest, settings=decisive(settings), code=code, inputs=inputs, libraries=record.libraries)


def _local_pin(round: RoundFolder, name: str, archive: Path, record: Record, documents: str) -> Pin:
    """Files that are there are taken to be those that were built, unless the archive shows otherwise.

    A stamp alone cannot show it: copying a project changes every time.
    """
    files, path = files_of(round, name), round.locate(name)
    folder_name = path.resolve().name if path else Path(name).name
    revisions = {
        spec.revision
        for part, spec in record.models.items()
        if spec.source == folder_name and str(PurePosixPath(part, PRETRAINED_FILE)) in record.files
    }
    built = Pin(sha256=min(revisions) if len(revisions) == 1 else None)
    if not (path and files):
        return built
    if stamp_of(files) != record.built_from[STAMP + name]:
        if name == documents and not _holds_documents(archive, path):
            return Pin(sha256=record.files["index/documents.jsonl"])
        if built.sha256 and built.sha256 != digest_of(hashes_of(model_files(path))):
            return built
    return Pin(files=hashes_of(files))


def _holds_documents(archive: Path, path: Path) -> bool:
    indexed = map(json.loads, read_member(archive, "index/documents.jsonl").splitlines())
    try:
        return [each.as_json() for each in read_documents(path)] == list(indexed)
    except ConfigError:
        return False
