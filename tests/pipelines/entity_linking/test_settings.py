import pytest

from shared.errors import ConfigError
from shared.pipelines.entity_linking.settings import Settings

FP32 = {"mention": "fp32", "retriever": "fp32", "reader": "fp32"}


def test_a_part_s_variable_beats_the_general_one_which_beats_the_file():
    environment = {"DEVICE": "cuda", "INDEX_DEVICE": "cpu", "READER_DEVICE": "", "TOP_K": "3"}
    environment |= {"PRECISION": "32", "INDEX_PRECISION": "16", "ANNOTATION_TYPE": "WORD"}
    assert Settings(reader_device="cuda:1", min_score=2).overridden(environment, FP32) == Settings(
        mention_device="cuda",
        retriever_device="cuda",
        reader_device="cuda",
        relation_device="cuda",
        relation_precision="fp32",
        index_device="cpu",
        index_precision="fp16",
        annotation_type="word",
        top_k=3,
        min_score=2,
    )


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("PRECISION", "16", "the mention model was built in fp32"),
        ("READER_PRECISION", "int8", "set 'reader_precision'"),
        ("INDEX_PRECISION", "4", "'index_precision' cannot be"),
        ("RETRIEVER_DEVICE", "gpu", "use cpu, cuda"),
        ("TOP_K", "0", "from 1 to 100"),
        ("TOP_K", "ten", "a whole number"),
        ("ANNOTATION_TYPE", "words", "did you mean 'word'"),
    ],
)
def test_a_variable_that_cannot_be_honoured_is_named(name, value, cause):
    with pytest.raises(ConfigError, match=f"{name}='{value}' in the environment") as raised:
        Settings().overridden({name: value}, FP32)
    assert cause in str(raised.value)
