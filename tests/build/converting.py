"""One model's files, without a round or an archive around them, which is the quicker."""

from pathlib import Path

from shared.build import conversion
from shared.build.engines import Export
from shared.build.sources.adapter import Adapter
from shared.build.sources.checkpoint import Checkpoint
from shared.build.sources.fetch import Source
from shared.config import RoundConfig
from shared.models.spec import Hardware, Head
from tests.support.checkpoints import SENTENCES


def load(folder, head="sequence"):
    source = Source(Path(folder), "m")
    adapter = Adapter.find(source)
    base = adapter.find_base(lambda name, _: Source(Path(name), "base")) if adapter else source
    return Checkpoint(base, Head(head), None, adapter)


def convert(source, directory, engine="onnx", precision="fp32", head="sequence", threads=1, keep_pretrained=False):
    """The model as the build leaves it, reading 64 tokens."""
    origin, hardware = load(source, head), Hardware(threads, bf16=True)
    export = Export(origin.model, origin.spec(engine, 64), Path(directory), hardware, keep_pretrained)
    config = RoundConfig(my_task_id=1, my_round_id=1, model_name="m", mode="nli", min_agreement=0.1)
    return conversion.convert(origin, export, precision, [[text] for text in SENTENCES], config)
