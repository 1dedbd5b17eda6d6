"""A round in the folder that ``roundserve export`` wrote: an unpacked archive, less what it can do without."""

import json
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from ..archive import Record
from ..errors import InvalidField
from ..pipelines import pipeline_for
from ..pipelines.base import Job, Pipeline, Route
from ..service import Service
from ..spec import ENGINE_FILES

INSIGHT_LIBRARIES = ("captum", "torch", "transformers")
_WEIGHTS = ENGINE_FILES["pretrained"]


def has_insights(record: Record) -> bool:
    return _WEIGHTS in record.files and pipeline_for(record.mode).explain is not Pipeline.explain


def spare_weights(record: Record) -> list[str]:
    """The files of PyTorch weights that no prediction reads. They are about half of an archive."""
    return [str(PurePosixPath(part, _WEIGHTS)) for part, spec in record.models.items() if spec.engine != "pretrained"]


def as_body(value: Any) -> bytes:
    """JSON again, for a request that the platform has parsed. A lone surrogate is kept, as its escape."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


class ExportedService(Service):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory, may_lack=spare_weights(Record.load(directory)))
        is_equipped = (directory / _WEIGHTS).is_file() and all(map(find_spec, INSIGHT_LIBRARIES))
        self._insights_left_out = has_insights(self.record) and not is_equipped

    def parse(self, body: Any, route: Route) -> Job:
        if self._insights_left_out and (route.explain or (isinstance(body, dict) and body.get("insight") is True)):
            raise InvalidField(
                f'"insight" needs {_WEIGHTS} and {", ".join(INSIGHT_LIBRARIES)}, which this deployment lacks; '
                "add --insights to `roundserve export` and deploy again"
            )
        return super().parse(body, route)
