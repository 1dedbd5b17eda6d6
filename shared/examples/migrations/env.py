"""Alembic runs this, inside the transaction that `database` began."""

from alembic import context

if __name__ == "env_py":  # as Alembic names it; a plain import does nothing
    context.configure(**context.config.attributes, transactional_ddl=True)
    context.run_migrations()
