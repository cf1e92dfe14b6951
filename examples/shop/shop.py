"""A small shop that is paid through wsctl. `credits.py` keeps the money, and this file keeps the orders.

    POST /wsctl               wsctl's forwarded messages
    POST /orders              {"id": "1001", "address": "0x…", "amount": "12.5"}
    GET  /orders/ID           the order, with what it has received and whether it is paid
    GET  /balances/ADDRESS    the USDT credited to the address, for `wsctl smoke --balance-cmd`

It listens on loopback and has no login. It is an example, and no production server.
"""

import json
import re
import sqlite3
import sys
from contextlib import closing
from decimal import Decimal, localcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import credits

ASSET = "USDT"
# Each order has an address of its own, so a deposit can pay only one.
SCHEMA = "CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, address TEXT UNIQUE NOT NULL, amount TEXT NOT NULL)"


def query(sql: str, *values: str) -> list[tuple[str, ...]]:
    with closing(sqlite3.connect("credits.db")) as db, db:
        return db.execute(sql, values).fetchall()


def plain(address: str) -> str:
    """A hex address means the same in any letter case. A TRON address does not."""
    return address.lower() if address.startswith("0x") else address


def balance(address: str) -> Decimal:
    rows = query(
        """SELECT amount FROM credits WHERE NOT taken_back AND asset = ?
        AND CASE WHEN address LIKE '0x%' THEN lower(address) ELSE address END = ?""",
        ASSET,
        plain(address),
    )
    with localcontext(prec=100):  # the default of 28 digits would round a large sum with 18 decimals
        return sum((Decimal(amount) for (amount,) in rows), Decimal(0))


def place_order(body: bytes) -> int:
    try:
        order = json.loads(body)
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", order["amount"]) or not Decimal(order["amount"]):
            return 400
        query("INSERT INTO orders VALUES (?, ?, ?)", str(order["id"]), plain(order["address"]), order["amount"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return 400
    except sqlite3.IntegrityError:
        return 409
    return 201


def find_order(order_id: str) -> dict[str, str] | None:
    """The status is worked out from the credits each time, so a reversal makes a paid order unpaid again."""
    for address, amount in query("SELECT address, amount FROM orders WHERE id = ?", order_id):
        received = balance(address)
        status = "paid" if received >= Decimal(amount) else "underpaid" if received else "unpaid"
        return {"id": order_id, "amount": amount, "received": f"{received:f}", "status": status}
    return None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/wsctl":
            self.answer(credits.handle(body, {name.lower(): value for name, value in self.headers.items()}))
        else:
            self.answer(place_order(body) if self.path == "/orders" else 404)

    def do_GET(self) -> None:
        match self.path.split("/"):
            case ["", "balances", address]:
                self.answer(200, f"{balance(address):f}\n")
            case ["", "orders", order_id] if order := find_order(order_id):
                self.answer(200, json.dumps(order) + "\n")
            case _:
                self.answer(404)

    def answer(self, status: int, text: str = "") -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # wsctl has up to 64 messages in flight


if __name__ == "__main__":
    with closing(sqlite3.connect("credits.db")) as db:
        db.executescript(f"{credits.SCHEMA}; {SCHEMA}")
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
