"""`probe`: how often a round changes its answer when a text is rewritten and its meaning is not."""
