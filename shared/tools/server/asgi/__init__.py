"""One HTTP front, on FastAPI, for rounds that run in local processes or on Ray Serve."""
