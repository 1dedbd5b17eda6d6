"""A round as a folder that a serverless platform runs."""
