"""The measurements. Each suite is a function that takes an arena and adds to its findings."""
