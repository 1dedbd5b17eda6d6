"""What scoring needs to know of each kind of task. `modes` picks the scorer for a round."""
