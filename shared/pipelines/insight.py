"""The fields that every mode's insight requests share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .. import fields
from ..config import Limits
from ..models.insights.attribution import METHODS, OCCLUSION
from ..models.model import Model


@dataclass(frozen=True)
class InsightOptions:
    occlusion: bool = False
    steps: int | None = None

    @classmethod
    def read(cls, body: Mapping[str, Any], model: Model, limits: Limits) -> Self:
        occlusion = fields.choice(body, "method", METHODS) == OCCLUSION
        if not occlusion:
            model.require_explainer()
        return cls(occlusion, fields.count(body, "steps", limits.insight_steps))
