"""What an export that gives no insights can leave out."""

from pathlib import PurePosixPath

from ..archive.record import Record
from ..models.spec import PYTORCH_FILES


def spare_weights(record: Record) -> list[str]:
    """The files of PyTorch weights that no prediction reads."""
    if record.handler != "standard":  # its code may read them, and so may its graph
        return []
    parts = [part for part, spec in record.models.items() if spec.engine != "pretrained"]
    names = [str(PurePosixPath(part, name)) for part in parts for name in PYTORCH_FILES]
    return [name for name in names if name in record.files]
