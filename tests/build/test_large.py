"""A traced model past 2 GiB, which is all that one protobuf message holds."""

import numpy as np
import pytest
import transformers

from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import add_round, ask, open_round


@pytest.mark.fault
def test_a_traced_model_past_2_gib_builds(request, project, checkpoint, tmp_path):
    if "fault" not in request.config.option.markexpr:
        pytest.skip("it takes 12 GB of memory and of disk; make soak runs it")
    source, reference = tmp_path / "large", Reference(checkpoint("electra"))
    config = reference.model.config
    config.vocab_size = 2**31 // (4 * config.embedding_size) + 1000
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(source)
    reference.tokenizer.save_pretrained(source)

    round = add_round(project, "t/r1", source)
    found = ask(open_round(round), SENTENCES[2])["prob"]

    np.testing.assert_allclose(found, Reference(source).prob(SENTENCES[2]), atol=1e-6)
    assert 2**31 < round.archive.stat().st_size < 1.01 * 2**31
