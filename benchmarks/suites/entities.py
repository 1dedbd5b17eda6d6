"""Entity linking: accuracy on news articles, and the cost of searching the index."""

import timeit
import tracemalloc
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np

from shared.pipelines.entity_linking.settings import IndexPrecision
from shared.pipelines.entity_linking.vectors import Vectors

from .. import names
from ..arena import Arena
from ..contenders import roundserve
from ..data import read_rows
from ..errors import BenchmarkError
from ..linker import accuracy
from ..processes import WORK, digest
from ..results import Links, Search

Link = tuple[int, int, str]

_PARTS = {
    "articles": {"MSNBC, fitted on": slice(None)},
    "news": {"News-Fair's even-numbered, fitted on": slice(0, None, 2), "Its odd-numbered, unseen": slice(1, None, 2)},
}


def links(arena: Arena) -> None:
    if not arena.among(names.each_of_ours(["fp32"])):
        return
    paths = {"articles": arena.data.file("articles")}
    with suppress(BenchmarkError):
        paths["news"] = arena.data.file("news")
    sets = {name: read_rows(path, "text", "mentions")[: 2 if arena.quick else None] for name, path in paths.items()}
    documents = arena.data.file("documents").read_bytes().splitlines(keepends=True)[: 200 if arena.quick else None]
    # Named for its contents, so that other documents mean another build.
    (index := WORK / f"documents-{digest(documents)}.jsonl").write_bytes(b"".join(documents))
    arena.stop()
    project = roundserve.project_for("entities", "fp32", keep=arena.keep_archives, more={"documents": str(index)})
    ours = roundserve.serve(names.ours("fp32", names.FASTAPI), project, "entities", {"text": "Curie left Warsaw."})
    with closing(ours.program), arena.turn(ours):
        for name, articles in ((name, sets[of][part]) for of in sets for name, part in _PARTS[of].items()):
            replies = ours.post([{"text": article["text"]} for article in articles])
            pairs = [(gold_links(one), found_links(one, got.body)) for one, got in zip(articles, replies, strict=True)]
            arena.findings.rows.append(Links(name, *accuracy(pairs), fmean(reply.seconds for reply in replies)))
    arena.findings.notes.append(f"The starter's models, with an index of {len(documents):,} documents.")
    with arena.turn(None):
        arena.findings.rows += _searches(roundserve.archive_of(project, "entities"))


def gold_links(article: Mapping[str, Any]) -> set[Link]:
    """The mentions that are in the index, and are neither nested nor optional."""
    return {
        (each["start"], each["end"], each["entity_id"])
        for each in article["mentions"]
        if each.get("in_kb") and each.get("parent") is None and not each.get("optional")
    }


def marked_part(article: Mapping[str, Any]) -> range:
    """The offsets at which a link counts."""
    first, last = article.get("evaluation_span", (0, len(article["text"])))
    return range(first, last + 1)


def found_links(article: Mapping[str, Any], reply: Mapping[str, Any]) -> set[Link]:
    ids = {each["text"]: each["metadata"].get("wikidata_id") for each in reply["candidates"]["span"]}
    links = {(start, end, ids[title]) for start, end, title, _ in reply["spans"] if title != "--NME--"}
    return {link for link in links if all(at in marked_part(article) for at in link[:2])}


def _searches(archive: Path) -> Iterator[Search]:
    """On the round's vectors, and on ten copies of them with noise added."""
    with zipfile.ZipFile(archive) as contents:
        [member] = [name for name in contents.namelist() if name.endswith("vectors.npy")]
        stored = np.load(contents.open(member))
    noise = np.random.default_rng(0).normal(0, 0.01, (10 * len(stored), stored.shape[1])).astype(np.float32)
    for vectors in (stored, np.tile(stored, (10, 1)) + noise):
        with TemporaryDirectory() as scratch:
            Vectors.save(Path(scratch), vectors)
            for precision in get_args(IndexPrecision):
                tracemalloc.start()
                index = Vectors(Path(scratch), precision, "cpu")
                held, _ = tracemalloc.get_traced_memory()
                tracemalloc.stop()
                searches = (partial(index.nearest, stored[:count], 10) for count in (1, 32))
                one, many = (1000 * min(timeit.repeat(search, number=1, repeat=3)) for search in searches)
                yield Search(len(vectors), precision, held / 1e6, one, many)
