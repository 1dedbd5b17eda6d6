"""The HTTP frontend, on FastAPI, and the local processes behind it. `inference` has the routes."""
