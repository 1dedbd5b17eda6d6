import pytest

from shared.errors import ConfigError
from shared.pipelines.entity_linking.documents import Document, Documents, read_documents

LINES = [
    '{"id": "Q1", "text": "Zürich", "metadata": {"definition": "a\u2028city", "aliases": ["Zurigo"], "size": 3}}',
    '{"text": "Bern", "metadata": null}',
]
EXPECTED = [
    Document("Zürich", "Q1", {"definition": "a\u2028city", "aliases": ["Zurigo"], "size": 3}),
    Document("Bern", 1, {}),
]


def read(tmp_path, content):
    path = tmp_path / "documents.jsonl"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_documents(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("between", ["\n", "\r\n", "\r", "\n  \n", "\n\ufeff"])
def test_the_way_a_file_was_saved_changes_nothing(tmp_path, encoding, between):
    assert read(tmp_path, between.join(LINES).encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "Basel"', "not valid JSON at column"),
        ('{"text": "tea \\ud83c"}', "not valid JSON"),
        ('{"text": "Basel", "metadata": {"size": NaN}}', "not valid JSON"),
        ('[{"text": "Basel"}]', "it holds a list"),
        ('{"title": "Basel"}', '"title" is not "id", "text" or "metadata"'),
        ('{"text": " "}', '"text" must be the title'),
        ('{"text": "--NME--"}', "the label for no entity"),
        ('{"text": "Basel", "id": true}', '"id" must be'),
        ('{"text": "Basel", "id": "Q1"}', "that of line 1 too"),
        ('{"text": "Basel", "metadata": "a city"}', '"metadata" must be an object'),
        ('{"text": "Basel", "metadata": {"definition": 7}}', '"metadata.definition" must be a string'),
        ('{"text": "Basel", "metadata": {"aliases": "Bâle"}}', '"metadata.aliases" must be a list of strings'),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, line, cause):
    with pytest.raises(ConfigError, match=r"documents\.jsonl line 3: ") as raised:
        read(tmp_path, f"{LINES[0]}\n\n{line}\n")
    assert cause in str(raised.value)


def test_a_legacy_encoding_is_named_with_its_line(tmp_path):
    with pytest.raises(ConfigError, match="line 2: it is not UTF-8"):
        read(tmp_path, '{"text": "Bern"}\n{"text": "Bâle"}'.encode("cp1252"))


def test_an_id_written_with_a_point_is_a_whole_number(tmp_path):
    assert repr(read(tmp_path, '{"id": 7.0, "text": "Bern"}')[0].id) == "7"


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="holds no documents"):
        read(tmp_path, "\n")


def test_an_archive_gives_back_each_document(tmp_path):
    documents = [Document("two\nlines", 5, {}), *EXPECTED]
    Documents.save(tmp_path, documents)
    assert [Documents(tmp_path)[row] for row in range(3)] == documents


@pytest.mark.parametrize("identity", ["123456789012345678901234567890", "9007199254740993.0"])
def test_an_id_that_would_lose_digits_is_refused(tmp_path, identity):
    path = tmp_path / "documents.jsonl"
    path.write_text(f'{{"id": {identity}, "text": "Paris"}}')
    with pytest.raises(ConfigError, match=r"line 1.*in quotes"):
        read_documents(path)
