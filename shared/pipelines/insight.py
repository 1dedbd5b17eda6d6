"""What every mode's insights share: the request's fields, and the words behind one logit."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from .. import fields
from ..config import RoundConfig
from ..models.insights.attribution import METHODS, OCCLUSION
from ..models.insights.occlusion import Scores
from ..models.insights.words import token_words, word_spans
from ..models.model import Model
from ..models.tokens import Tokens


@dataclass(frozen=True)
class InsightOptions:
    occlusion: bool = False
    steps: int | None = None
    tolerance: float | None = None

    @classmethod
    def read(cls, body: Mapping[str, Any], model: Model, config: RoundConfig) -> Self:
        occlusion = fields.choice(body, "method", METHODS) == OCCLUSION
        if not occlusion:
            model.require_explainer()
        return cls(occlusion, fields.count(body, "steps", config.limits.insight_steps), config.insight_tolerance)

    def explain(
        self,
        model: Model,
        tokens: Tokens,
        texts: Mapping[str, str],
        column: int,
        scores: Scores,
        *,
        position: int | None = None,
        held: int | None = None,
    ) -> dict[str, Any]:
        """An insight's own fields. `texts` are by the request's field, in the order that the model reads them.

        Gradients are of the logit in `column`, at the token `position` if each has its own. Occlusion watches `scores`.
        Text number `held` of a pair stays as it is, like the special tokens, and gets no importance.
        """
        read = list(texts.values())
        words = token_words(tokens, read, model.tokenizer.special_names)
        tokens = replace(tokens, sources=[None if source == held else source for source in tokens.sources])
        if self.occlusion:
            (found,) = model.occlude(tokens, read, scores, self.steps)
        else:
            found = model.explainer.explain(
                tokens, column, position=position, steps=self.steps, tolerance=self.tolerance
            )
        return {
            "words": words,
            "spans": word_spans(tokens, read, list(texts), found.importances),
            **asdict(found),
        }
