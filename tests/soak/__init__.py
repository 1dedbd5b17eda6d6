"""Load and fault scenarios. `make soak` runs them at length; test_quick.py runs each briefly."""
