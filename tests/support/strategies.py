"""Hypothesis strategies for whatever a client might send."""

from hypothesis import strategies as st

any_text = st.text(st.characters(exclude_categories=()), max_size=40)
"""Lone surrogates included."""

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(any_text, inner, max_size=4),
    max_leaves=8,
)

_AWKWARD = [*" \n.'\x10\u200b\u0301İ很🇫", "👩\u200d🚀", "</s>", "[SEP]", "LONDON", " dog ", " the cat ", "tea " * 20]
awkward_text = st.lists(st.sampled_from(_AWKWARD) | st.characters(codec="utf-8"), max_size=8).map("".join)
"""Valid Unicode on which tokenizers and offsets stumble."""


def bodies(required, optional):
    """A third each: any JSON, a request with plausible fields, and one with any JSON in one of its fields."""
    plausible = st.fixed_dictionaries(required, optional=optional)
    spoiler = st.dictionaries(st.sampled_from([*required, *optional, "parameters"]), json_values, max_size=1)
    kinds = [json_values, plausible, st.builds(lambda body, change: body | change, plausible, spoiler)]
    return st.sampled_from(kinds).flatmap(lambda kind: kind)
