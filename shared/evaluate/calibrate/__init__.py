"""Fitting a round's probabilities, thresholds and label sets to a labelled file."""
