"""Running rounds over a file of texts, and measuring the results."""
