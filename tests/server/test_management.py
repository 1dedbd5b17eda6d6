"""The management API's bookkeeping, with stand-ins for the processes."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from shared.archive.record import Record
from shared.errors import Conflict
from shared.project.store import Store
from shared.server.asgi.catalog import Catalog
from shared.server.asgi.management import Management


def test_a_round_cannot_be_loaded_again_until_it_has_stopped(tmp_path, monkeypatch):
    record, catalog, drained = SimpleNamespace(name="embed/r1"), Catalog(), asyncio.Event()
    (tmp_path / "embed-r1.mar").touch()
    monkeypatch.setattr(Record, "load", lambda _: record)

    def open_round(_, is_shadow):
        return AsyncMock(record=record, task="embed", version="r1", drain=drained.wait)

    async def replace_it():
        management = Management(catalog, AsyncMock(), Store(tmp_path), open_round, None)
        await management.register("embed-r1.mar", 1)
        removal = asyncio.create_task(management.unregister("embed", "r1"))
        await asyncio.sleep(0)
        with pytest.raises(Conflict, match="being loaded or stopped"):
            await management.register("embed-r1.mar", 1)
        drained.set()
        await removal
        await management.register("embed-r1.mar", 1)

    asyncio.run(replace_it())
    catalog.find("embed", "r1").stop.assert_not_awaited()
