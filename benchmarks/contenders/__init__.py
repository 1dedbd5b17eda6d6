"""The ways of serving a checkpoint that the benchmark compares."""
