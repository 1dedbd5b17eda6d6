"""Ray Serve as a backend, behind the frontend of `asgi`."""
