"""Hypothesis strategies for whatever a client might send."""

from hypothesis import strategies as st

any_text = st.text(st.characters(exclude_categories=()), max_size=40)
"""Lone surrogates included."""

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(any_text, inner, max_size=4),
    max_leaves=8,
)
