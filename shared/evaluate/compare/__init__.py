"""Two rounds over one file: what changes, how sure that is, and the report."""
