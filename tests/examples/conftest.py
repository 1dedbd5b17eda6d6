from tests.examples.postgres import postgres, postgres_url, store, store_url  # noqa: F401
