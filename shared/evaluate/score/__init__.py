"""One round over one file: running the rows, writing the results, and adding up the metrics."""
