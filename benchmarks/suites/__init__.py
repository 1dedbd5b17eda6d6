"""The measurements. Each suite is a function that takes an arena and adds rows to its results."""
