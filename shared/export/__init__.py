"""Rounds as a folder that a container or a serverless platform runs."""
