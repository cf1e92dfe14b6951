"""The operator's app: the manual's handler, on a database in memory."""

import json
import os
import runpy
import sqlite3
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

from tests.support import ROOT

SECRET = "whsec_" + "A" * 32


class _KeptOpen(sqlite3.Connection):
    def close(self):
        pass


@cache
def _handler():
    with patch.dict(os.environ, FORWARD_SECRET=SECRET):
        return runpy.run_path(str(ROOT / "examples" / "shop" / "credits.py"))["handle"]


class App:
    def __init__(self):
        self.db, self._handle = sqlite3.connect(":memory:", factory=_KeptOpen), _handler()
        self._handle.__globals__["sqlite3"] = SimpleNamespace(connect=lambda path: self.db)
        self.db.executescript(self._handle.__globals__["SCHEMA"])
        self.final_ids = {}
        """For each log, the ids of the `transfer.final` messages that have credited it."""

    def take(self, destination, message):
        content = json.loads(message.body)
        if content["type"] == "transfer.final" and content["data"]["basis"] == "chain":
            self.final_ids.setdefault(content["data"]["chain_ref"], set()).add(message.id)
        signed_at = datetime.now(UTC).timestamp()  # the handler's library reads the real clock
        assert self._handle(message.body, destination.headers(message.id, message.body, signed_at)) == 204

    def credits(self):
        """The key, log, customer, asset and amount of each row that counts."""
        sql = "SELECT key, chain_ref, reference, asset, amount FROM credits WHERE NOT taken_back"
        return [(*row, Decimal(amount)) for *row, amount in self.db.execute(sql)]

    def take_back(self, key):
        self.db.execute("UPDATE credits SET taken_back = TRUE WHERE key = ?", [key])
