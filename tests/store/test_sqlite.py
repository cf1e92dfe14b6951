import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from wsctl.errors import InputError
from wsctl.store.sqlite import Sqlite

MIB = 1 << 20


@pytest.fixture
def db(tmp_path):
    (path := tmp_path / "store?%41#.db").touch()
    with closing(Sqlite(path)) as db:
        db.use_write_ahead_log()
        db.query("CREATE TABLE things (number INTEGER UNIQUE, body BLOB)")
        yield db


def test_it_is_past_the_bug_that_loses_a_commit_during_a_checkpoint(db):
    assert [*map(int, db.value("SELECT sqlite_version()").split("."))] >= [3, 51, 3]


def test_a_long_log_is_copied_whole_before_the_next_commit(db):
    """SQLite syncs the main file only after a checkpoint that no commit has overtaken."""
    db.query("INSERT INTO things VALUES (1, zeroblob(?))", 120 * MIB)
    assert db.path.stat().st_size > 120 * MIB


def test_a_checkpoint_that_a_reader_outlasts_copies_nothing(db, monkeypatch):
    """SQLite would not sync what it copied, and a later sync that failed would lose it for good."""
    monkeypatch.setattr("wsctl.store.sqlite._CHECKPOINT_WAIT", 0.01)
    db.query("INSERT INTO things VALUES (1, zeroblob(?))", 50 * MIB)
    with closing(db.reopen()) as reader, reader.snapshot():
        reader.query("SELECT count(*) FROM things")
        with db.transaction():
            db.query("INSERT INTO things VALUES (2, zeroblob(?))", 70 * MIB)
        assert db.path.stat().st_size < MIB and db.value("SELECT count(*) FROM things") == 2
    db.query("INSERT INTO things VALUES (3, zeroblob(?))", 30 * MIB)
    assert db.path.stat().st_size > 150 * MIB


def test_the_log_starts_over_under_commits_that_never_pause(db):
    log, sizes = Path(f"{db.path}-wal"), []
    for number in range(400):
        db.query("INSERT INTO things VALUES (?, zeroblob(?))", number, MIB)
        sizes.append(log.stat().st_size)
    assert max(sizes) < 200 * MIB
    with closing(db.reopen()) as other:
        assert other.query("SELECT count(*), sum(length(body)) FROM things") == [(400, 400 * MIB)]


def test_a_transaction_that_fails_leaves_nothing_and_the_next_one_commits(db):
    with pytest.raises(Exception, match="UNIQUE"), db.transaction():
        db.insert("things", ["number"], [(1,), (2,), (1,)])
    with db.transaction():
        db.insert("things", ["number"], [(3,)])
    with closing(db.reopen()) as other:
        assert other.query("SELECT number FROM things") == [(3,)]


def test_ctrl_c_just_after_the_lock_is_won_leaves_no_transaction_open(db, monkeypatch):
    def interrupted(sql):
        Sqlite.query(db, sql)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(db, "query", interrupted)
    with pytest.raises(KeyboardInterrupt), db.transaction():
        pass
    with db.transaction():
        db.insert("things", ["number"], [(1,)])
    with closing(db.reopen()) as other:
        assert other.query("SELECT number FROM things") == [(1,)]


def test_text_that_is_not_utf_8_is_damage(db):
    with pytest.raises(InputError, match="damaged"):
        db.query("SELECT CAST(x'77ff' AS TEXT)")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such a name")
def test_a_path_need_not_be_utf_8(tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9.db")).touch()
    with closing(Sqlite(path)) as db:
        db.query("CREATE TABLE things (number)")
    assert path.stat().st_size
