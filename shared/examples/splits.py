"""Dropping duplicates, and dealing rows into splits so that no person or passage is in two.

The rows lie in a scratch SQLite file, which sorts on disk. Memory holds four bytes for each person and passage.
"""

import hashlib
import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

SPLITS = ("train", "dev", "test")
_FILLED_FIRST = ("train", "test", "dev")


class Candidate(NamedTuple):
    id: int
    question: list[str]
    """Equal for duplicates."""
    answer: list[str]
    person: str | None
    passage: str | None
    line: str
    """As it will be written."""


class Splitter:
    def __init__(self, scratch: Path, seed: int) -> None:
        self._seed, self._sql = seed, sqlite3.connect(scratch)
        self._sql.executescript("""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000;
            CREATE TABLE candidate (id INTEGER PRIMARY KEY, question, answer, person, passage);
            CREATE TABLE line (id INTEGER PRIMARY KEY, text);
        """)

    def close(self) -> None:
        self._sql.close()

    def _digest(self, *parts: object) -> bytes:
        """Seeded, so that it also shuffles."""
        return hashlib.blake2b(ascii((self._seed, parts)).encode(), digest_size=16).digest()

    def add(self, candidates: Iterable[Candidate]) -> None:
        for each in candidates:
            question, answer = self._digest("question", each.question), self._digest(each.answer)
            person = None if each.person is None else self._digest("person", each.person)
            passage = None if each.passage is None else self._digest("passage", each.passage)
            person = person or question  # a row by nobody known is tied to no other by its writer
            self._sql.execute(
                "INSERT INTO candidate VALUES (?, ?, ?, ?, ?)", (each.id, question, answer, person, passage)
            )
            self._sql.execute("INSERT INTO line VALUES (?, ?)", (each.id, each.line))

    def drop_duplicates(self) -> int:
        """Keep the earliest of each text, and none of one whose labels conflict. Returns how many copies went."""
        self._sql.execute("""
            CREATE TABLE text AS SELECT min(id) AS id, question, count(*) AS copies, min(answer) = max(answer) AS agreed
            FROM candidate GROUP BY question
        """)
        return int(self._sql.execute("SELECT total(copies - 1) FROM text WHERE agreed").fetchone()[0])

    def conflicting(self) -> Iterator[int]:
        query = "SELECT id FROM candidate WHERE question IN (SELECT question FROM text WHERE NOT agreed)"
        return (id for (id,) in self._sql.execute(query))

    def group(self) -> int:
        """Join the rows that share a person or a passage, however indirectly. Returns the number of groups."""
        self._sql.executescript("""
            CREATE TABLE kept AS SELECT id, question, person, passage FROM candidate
                WHERE id IN (SELECT id FROM text WHERE agreed);
            CREATE TABLE node AS SELECT person AS key FROM kept UNION SELECT passage FROM kept WHERE passage NOT NULL;
            CREATE INDEX node_key ON node (key);
            CREATE TABLE link AS SELECT id, question, (SELECT rowid FROM node WHERE key = person) AS person,
                (SELECT rowid FROM node WHERE key = passage) AS passage FROM kept;
        """)
        parents = array("i", range(self._sql.execute("SELECT count(*) FROM node").fetchone()[0] + 1))

        def root(node: int) -> int:
            while parents[node] != node:
                parents[node] = parents[parents[node]]
                node = parents[node]
            return node

        for pair in self._sql.execute("SELECT person, passage FROM link WHERE passage NOT NULL"):
            first, second = sorted(map(root, pair))
            parents[second] = first
        self._sql.create_function("root", 1, root)
        self._sql.executescript("""
            CREATE TABLE member AS SELECT id, question, root(person) AS root FROM link;
            CREATE TABLE cluster AS SELECT root, count(*) AS size FROM member GROUP BY root;
        """)
        return int(self._sql.execute("SELECT count(*) FROM cluster").fetchone()[0])

    def deal(self, shares: Mapping[str, float]) -> dict[str, int]:
        """Each group goes to the split that lacks most, and none stays empty while groups last. Returns their sizes."""
        left, total = self._sql.execute("SELECT count(*), total(size) FROM cluster").fetchone()
        sizes = dict.fromkeys([name for name in _FILLED_FIRST if shares[name]][:left], 0)
        small = total * min(filter(None, shares.values()))

        self._sql.create_function("shuffled", 1, self._digest)

        def dealt(left: int) -> Iterator[tuple[int, str]]:
            # A group that would overfill the smallest split goes early, while there is room for it.
            query = "SELECT root, size FROM cluster ORDER BY max(size, ?) DESC, shuffled(root)"
            for root, size in self._sql.execute(query, [small]):
                empty = [name for name in sizes if not sizes[name]]
                split = max(empty if len(empty) >= left else sizes, key=lambda name: shares[name] * total - sizes[name])
                sizes[split] += size
                left -= 1
                yield root, split

        self._sql.execute("CREATE TABLE dealt (root INTEGER PRIMARY KEY, split)")
        self._sql.executemany("INSERT INTO dealt VALUES (?, ?)", dealt(left))
        return {name: sizes[name] for name in SPLITS if name in sizes}

    def lines(self, split: str) -> Iterator[str]:
        """Shuffled."""
        query = "SELECT text FROM member JOIN dealt USING (root) JOIN line USING (id) WHERE split = ? ORDER BY question"
        return (text for (text,) in self._sql.execute(query, [split]))
