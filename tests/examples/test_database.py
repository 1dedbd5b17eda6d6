"""Opening a store: migrations, URLs, privacy, and what a crash or a deletion leaves."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from shared.errors import RoundserveError
from shared.examples import default_file, open_store, schema
from shared.examples.database import Database
from shared.examples.errors import StoreError
from shared.examples.records import Filter
from shared.project.project import Project
from tests.examples.made import traffic
from tests.examples.postgres import PASSWORD
from tests.support.projects import CHECKOUT

WRITER = """
import itertools, sys
import alembic.command
from shared.examples import open_store, store
from tests.examples.made import traffic
print(flush=True)
input()
opened = open_store(None, sys.argv[1])
for at in itertools.count():
    print(opened.save(traffic("x" * 5000)).id, flush=True)
"""


def test_the_migrations_make_the_tables_of_the_models(store_url):
    assert ScriptDirectory(CHECKOUT / "shared/examples/migrations").get_heads() == [schema.VERSION]
    with closing(Database(store_url, 5, create=True)) as database, database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert context.get_current_revision() == schema.VERSION
        assert compare_metadata(context, schema.metadata) == []


def test_a_newer_store_is_refused(store_url):
    with closing(Database(store_url, 5, create=True)) as database, database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '0900'")
    with pytest.raises(StoreError, match="upgrade"):
        open_store(None, store_url)


@pytest.mark.fault
def test_processes_open_a_new_store_at_once_and_a_kill_loses_nothing_that_was_saved(store_url):
    options = {"cwd": CHECKOUT, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, store_url], **options) for _ in range(2)]
    saved = []
    try:
        for each in writers:
            each.stdout.readline()
        for each in writers:
            each.stdin.write(b"\n")
        for each in writers:
            saved += [int(each.stdout.readline()) for _ in range(10)]
            each.kill()
    finally:
        for each in writers:
            each.kill()
            saved += map(int, each.communicate()[0].split(b"\n")[:-1])
    with open_store(None, store_url) as store:
        assert len(set(saved)) == len(saved) >= 20
        assert set(saved) <= {each.id for each in store.stream()}


def test_the_projects_store_is_private_and_ignored(project, tmp_path):
    subprocess.run(["git", "init", "-q", project.root], check=True)
    with open_store(project) as store:
        store.save(traffic())
        files = list(default_file(project).parent.glob("examples.db*"))
        assert {"examples.db", "examples.db-wal"} <= {each.name for each in files}
        assert {each.stat().st_mode & 0o777 for each in files} == {0o600}
        assert b"examples" not in subprocess.check_output(["git", "status", "-s", "-uall"], cwd=project.root)
    assert "/.examples/" in (Project.create(tmp_path / "new").root / ".gitignore").read_text()


def test_what_is_erased_or_purged_is_in_no_file(tmp_path):
    def stored():  # by another process: closing these files here would drop SQLite's locks
        return subprocess.check_output(["cat", *tmp_path.glob("e.db*")])

    with open_store(None, str(tmp_path / "e.db")) as store, open_store(None, str(tmp_path / "e.db")) as server:
        uids = ["the-leaver", "stays"]
        server.save_all(traffic(request={"uid": uids[at % 2], "text": uids[at % 2] * at}) for at in range(600))
        assert b"the-leaver" in stored()
        assert store.erase(Filter(), {"uid": "the-leaver"}) == 300
        assert b"the-leaver" not in stored()
        server.save(traffic("out-of-date", expires_at=1))
        assert (store.purge(), b"out-of-date" in stored(), server.count()) == (1, False, 300)


def test_postgres_is_another_name_and_its_password_is_never_shown(postgres_url):
    with open_store(None, postgres_url.replace("postgresql:", "postgres:")) as store:
        assert (store.count(), PASSWORD in store.name) == (0, False)
    wrong = postgres_url.replace(PASSWORD, "hunter2")
    faults = {
        wrong: "authentication failed",
        wrong.replace(":hunter2", "") + "&password=hunter2": "authentication failed",
        wrong.replace("hunter2", "a@hunter2"): "%40",
        wrong.replace("hunter2@", "hunter2"): "cannot be read",
        wrong.replace("postgresql", "mysql"): "postgresql://",
        "dbname=examples password=hunter2": "postgresql://",
    }
    for url, cause in faults.items():
        with pytest.raises(RoundserveError, match=cause) as raised:
            open_store(None, url)
        assert "hunter2" not in str(raised.value)


def test_nothing_is_reported_as_saved_to_a_file_that_was_deleted(tmp_path):
    file = tmp_path / "store" / "examples.db"
    with open_store(None, str(file)) as old:
        shutil.rmtree(file.parent)
        with open_store(None, str(file)) as new:
            with pytest.raises(StoreError, match="deleted or replaced"):
                old.save(traffic())
            assert (old.is_gone, new.is_gone) == (True, False)


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    path = Path(tmp_path, "notes.txt")
    path.write_text("Some notes.\n" * 100)
    with pytest.raises(StoreError, match="not a database"):
        open_store(None, str(path))
    assert path.read_text() == "Some notes.\n" * 100


def test_without_the_extra_every_command_loads_and_this_one_says_what_to_install(project):
    program = f"""
import sys
sys.path.insert(0, {str(CHECKOUT)!r})
sys.modules.update(sqlalchemy=None, alembic=None)
from shared.cli._main import main, parser_for
for name in ("serve", "playground", "promote", "compare"):
    parser_for(name)
sys.exit(main(["examples", "stats"]))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=project.root, capture_output=True, text=True)
    assert (done.returncode, done.stderr.endswith('pip install ".[examples]"\n')) == (1, True), done.stderr
