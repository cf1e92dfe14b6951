"""What the tests of each earlier format share."""

from contextlib import closing

from tests.support.inbox import sql
from tests.support.wire import activity, sample
from wsctl.store.sqlite import Sqlite


def final(number, **changes):
    return activity("finalized", number, **changes)


def recharge(number, status="SETTLED", **changes):
    return sample("pqpa", "recharge", id=number, txStatus=status, txHash=f"0x{number:064x}", **changes)


def deliver(old, provider):
    """What `listen` stores once the app has acknowledged everything."""
    sql(old, provider, "UPDATE outbox SET state = 'delivered', attempts = 1, due_at = NULL")


def database(wsctl, name, store):
    if not store:
        return closing(Sqlite(wsctl.home / f"{name}.db"))
    from wsctl.store.postgres import Postgres  # psycopg is optional

    return closing(Postgres(store[1], None, f"wsctl_{name}"))


def layout(db):
    """Every table, column, index and constraint."""
    if isinstance(db, Sqlite):
        rows = db.query("SELECT name, sql FROM sqlite_master ORDER BY name")
        return [(name, " ".join((text or "").split())) for name, text in rows]
    return [
        db.query("""SELECT table_name, column_name, data_type, is_nullable, column_default, is_identity
            FROM information_schema.columns WHERE table_schema = current_schema()
            ORDER BY table_name, ordinal_position"""),
        db.query("""SELECT replace(indexdef, schemaname || '.', '') FROM pg_indexes
            WHERE schemaname = current_schema() ORDER BY 1"""),
        db.query("""SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
            WHERE connamespace = current_schema()::regnamespace ORDER BY 1"""),
    ]


def assert_ledger_has_each_credit_once(wsctl):
    """Each entry is dated when its credit was first received."""
    same = ("credit_key", "amount", "amount_raw", "chain", "address", "reference", "basis", "chain_ref")
    credited = sorted(wsctl.json("transfers list --creditable"), key=lambda t: t["first_received_at"], reverse=True)
    firsts = {t["credit_key"]: ["credit", t["first_received_at"], *map(t.get, same)] for t in credited}
    entries = wsctl.json("ledger list")
    written = {e["credit_key"]: [e["kind"], e["at"], *(e[name] for name in same)] for e in entries}
    assert (len(entries), written) == (len(firsts), firsts), f"{written}\n{firsts}"
