"""Alembic's scripts, which `database` applies when a store is opened."""
