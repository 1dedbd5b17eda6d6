"""What "Saved" promises, and what the page does with no store or a failing one."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import count

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from shared.examples import default_file, login_name, open_store
from shared.examples.records import Exchange
from shared.playground.attempts import PAGE
from shared.project.address import Address
from shared.project.tokens import add_token, revoke_token
from tests.support.servers import COMMAND, Server, environment, playground

from .test_faults import without_insights
from .test_page import download, run

pytestmark = pytest.mark.server


@pytest.mark.fault
def test_after_kill_9_every_attempt_that_was_shown_as_saved_is_there(page, site, server, tmp_path):
    command = [*COMMAND, "playground", "--no-browser", "--examples", tmp_path / "kept.db"]
    shown, answered = [], []

    def write(name):
        """As other pages would, until the process is gone. One of them kills it."""
        with suppress(OSError, HTTPException):
            for number in count():
                text = f"{name} {number}"
                saved = Server(Address(url)).ask(
                    "/attempts", {"round": "sentiment/r2", "request": {"hypothesis": text}}
                )
                answered.append(saved["attempt"]["request"]["hypothesis"])
                if len(shown) >= 3:
                    process.kill()

    with (
        ThreadPoolExecutor() as threads,
        subprocess.Popen(command, cwd=site.root, env=environment(), stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            without_insights(page).goto(url := process.stdout.readline().split()[-1])
            expect(page.get_by_label("Text")).to_be_visible()
            writers = [threads.submit(write, name) for name in ("tea", "cat")]
            for number in range(50):
                run(page, Text=(text := f"soup {number}"))
                if not page.locator(".saved").count():
                    break
                shown.append(text)
        finally:
            process.kill()
    assert [each.result() for each in writers] == [None, None]
    expect(page.locator(".result")).to_contain_text("does not answer")
    with open_store(site, str(tmp_path / "kept.db")) as store:
        assert {each.request["hypothesis"] for each in store.stream()} >= {*shown, *answered}
    assert len(shown) >= 3 and answered


def test_a_write_that_fails_is_not_shown_as_saved_and_can_be_tried_again(page, url, site, store):
    engine = sa.create_engine(f"sqlite:///{default_file(site)}", isolation_level="AUTOCOMMIT")
    refuse = "CREATE TRIGGER refuse BEFORE INSERT ON roundserve_examples BEGIN SELECT RAISE(ABORT, 'disk full'); END"
    without_insights(page).goto(url)
    with engine.connect() as connection:
        connection.exec_driver_sql(refuse)
        try:
            run(page, Text="tea time")
        finally:
            connection.exec_driver_sql("DROP TRIGGER refuse")
    engine.dispose()
    expect(page.locator("#remark")).to_contain_text("Not saved")
    assert [page.locator(each).count() for each in (".bar", ".saved", "#attempts li")] == [2, 0, 0]
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".saved")).to_be_visible()
    assert store.count() == 1


def test_without_a_team_a_token_makes_nobody_else_of_a_writer(url, store):
    def ask(token, *call):
        return Server(Address(url, token)).ask(*call)

    token = add_token("writer")
    try:
        attempt = {"round": "sentiment/r2", "request": {"hypothesis": "tea time"}, "label": "positive"}
        review = {"id": ask(token, "/attempts", attempt)["attempt"]["id"], "verdict": "agree", "label": "positive"}
        for each in (token, None):
            ask(each, "/reviews", review, 403)
    finally:
        revoke_token("writer")
    assert [each.author for each in store.page()] == [login_name()]


def test_a_long_history_of_a_round_that_is_gone_pages_opens_and_downloads(page, url, store, tmp_path):
    texts = [f"soup {number}" for number in range(PAGE + 2)]
    reply = {"labels": ["negative", "positive"], "prob": [0.25, 0.75], "label": "positive"}
    row = {"task": "sentiment", "round": 0, "mode": "sequence_classification", "source": "import", "reply": reply}
    store.save_all(
        Exchange(**row, request={"hypothesis": text}, author=login_name(), label="negative") for text in texts
    )
    page.goto(url)
    expect(page.locator("#tally")).to_have_text(f"{len(texts)} of {len(texts)} fooled the model")
    assert [row["hypothesis"] for row in download(page, tmp_path)[1]] == texts
    page.get_by_role("button", name="Show older").click()
    expect(page.locator(".reuse")).to_have_text(texts[::-1])
    page.locator(".reuse").last.click()
    expect(page.locator(".result h2")).to_have_text("sentiment/r0 no longer served")
    expect(page.locator(".figure")).to_have_text(["25.0%", "75.0%"])


def test_without_the_extra_attempts_stay_in_the_tab_and_the_page_says_how_to_install_it(
    page, site, server, store, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['sqlalchemy'] = sys.modules['alembic'] = None")
    with playground(site, PYTHONPATH=f"{tmp_path}:{environment()['PYTHONPATH']}") as url:
        without_insights(page).goto(url)
        run(page, Text="tea time")
        page.reload()
        expect(page.locator(".reuse")).to_have_text("tea time")
    expect(page.locator("#keeping")).to_contain_text('pip install ".[examples]"')
    assert store.count() == 0
