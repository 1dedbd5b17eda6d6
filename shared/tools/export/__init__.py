"""Rounds as a folder that a serverless platform runs, or that a container is built from."""
