"""The texts that a build checks a model on: the round's ``sample_file``, or a few made-up ones."""

from contextlib import suppress
from pathlib import Path

from ..errors import BuildError, DataError
from ..pipelines import mode_named
from ..pipelines.scorer import SINGLES, Columns, as_text, folded, unpacked
from ..pipelines.token_classification.scoring import WORDS
from ..tables.columns import find_texts, names_in, texts_in
from ..tables.rows import Row
from ..tables.table import Table

_BUILT_IN = Path(__file__).with_name("samples.jsonl")
_MOST = 2000


def read_samples(path: Path | None, *, pairs: bool) -> list[list[str]]:
    """Each sample is one text or a pair. The file is read as `roundserve score` reads it, bad rows left out."""
    modes = ("question_answering", "nli", "rerank", "token_classification")
    questions, premises, queries, tagged = (mode_named(name).text_columns for name in modes)
    shapes = (*questions, *premises, *queries) if pairs else (*SINGLES, *premises, *questions, *queries, *tagged)
    try:
        table = Table(path or _BUILT_IN, names_in(shapes))
        columns = find_texts(table, shapes, None)
    except DataError as error:
        advice = ". Only `score` takes that flag, so change the file itself." if " --" in str(error) else ""
        raise BuildError(f"'sample_file': {error}{advice}") from None
    question_first = folded(columns.text or "") in questions[0].text  # as the model reads them
    samples = []
    for row in table:
        with suppress(DataError):
            for texts in inputs_in(row, columns):
                samples += [texts[::-1] if question_first else texts] if pairs else [[text] for text in texts]
        if len(samples) >= _MOST:
            break
    if not samples:
        raise BuildError(f"'sample_file': {path} has no row with a text")
    return samples


def inputs_in(row: Row, columns: Columns) -> list[list[str]]:
    """A list of words is one text. Each of a list of documents makes a pair with the query."""
    *first, last = texts_in(row, columns)
    listed = unpacked(last) if columns.lists else None
    items = list(map(as_text, listed)) if isinstance(listed, list) else [last]
    return [[*first, each] for each in ([" ".join(items)] if folded(columns.text or "") in WORDS else items)]
