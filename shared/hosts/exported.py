"""A round in the folder that ``roundserve export`` wrote: an unpacked archive, less what it can do without."""

import json
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from ..archive import Record
from ..errors import InvalidField
from ..model import INSIGHT_LIBRARIES as INSIGHT_LIBRARIES
from ..pipelines import pipeline_for
from ..pipelines.base import Job, Pipeline, Route
from ..service import Service
from ..spec import PYTORCH_FILES


def has_insights(record: Record) -> bool:
    has_weights = any(name in record.files for name in PYTORCH_FILES)
    return has_weights and pipeline_for(record.mode).explain is not Pipeline.explain


def spare_weights(record: Record) -> list[str]:
    """The files of PyTorch weights that no prediction reads."""
    if record.handler != "standard":  # its code may read them, and so may its graph
        return []
    parts = [part for part, spec in record.models.items() if spec.engine != "pretrained"]
    names = [str(PurePosixPath(part, name)) for part in parts for name in PYTORCH_FILES]
    return [name for name in names if name in record.files]


def as_body(value: Any) -> bytes:
    """JSON again, for a request that the platform has parsed. A lone surrogate is kept, as its escape."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


class ExportedService(Service):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory, may_lack=spare_weights(Record.load(directory)))
        has_weights = any((directory / name).is_file() for name in PYTORCH_FILES)
        is_equipped = has_weights and all(map(find_spec, INSIGHT_LIBRARIES))
        self._insights_left_out = has_insights(self.record) and not is_equipped

    def parse(self, body: Any, route: Route) -> Job:
        if self._insights_left_out and (route.explain or (isinstance(body, dict) and body.get("insight") is True)):
            raise InvalidField(
                f'"insight" needs PyTorch weights and {", ".join(INSIGHT_LIBRARIES)}, which this deployment lacks; '
                "add --insights to `roundserve export` and deploy again"
            )
        return super().parse(body, route)
