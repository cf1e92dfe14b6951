"""Whether this machine can receive webhooks."""

from collections.abc import Iterator

from wsctl import clock
from wsctl.check_rows import Check, CheckStatus
from wsctl.errors import Error
from wsctl.inbox.backlog import catch_up
from wsctl.inbox.redecide import decide_marked
from wsctl.inbox.repository import listeners
from wsctl.inbox.repository.undecided import has_any as has_undecided
from wsctl.profile.profile import Profile
from wsctl.progress import silent
from wsctl.store import backlog
from wsctl.times import span
from wsctl.words import counted

_GIB = 1 << 30
_LOCK_WAIT, _SLOW = 5, 60


def machine(profile: Profile, must_listen: bool = False) -> Iterator[Check]:
    if seen := listeners.last_seen(profile.db):
        running, at = seen
        if running:
            yield Check("listen", "pass", f"{running} running.")
        else:
            yield Check(
                "listen", "fail", f"It is not running, and last ran {span(clock.now() - at)} ago.", "wsctl listen"
            )
    elif must_listen:
        yield Check("listen", "fail", "It is not running, so no webhook is received.", "wsctl listen")
    if (free := profile.db.free_bytes()) is not None:
        status: CheckStatus = "pass" if free > _GIB else "warn" if free > _GIB / 10 else "fail"
        fix = (
            None
            if status == "pass"
            else "Free some space, but never touch the -wal and -backlog- files beside the profile."
        )
        yield Check("disk", status, f"{free / _GIB:.1f} GiB are free where the profile is.", fix)


def undecided(profile: Profile) -> Iterator[Check]:
    """Process the webhooks that `listen` has acknowledged but not yet decided, and report how long they waited. If the
    store is locked or broken, that becomes a failing row, so that the other checks still run."""
    db, waiting = profile.db, backlog.extent(profile.db)
    if not (waiting.events or has_undecided(db) or listeners.last_seen(db)):
        return
    age = clock.now() - (waiting.oldest or 0) if waiting.events else 0
    found = f"{counted(waiting.events, 'acknowledged webhook')} had waited for up to {span(age)}"
    patience, db.lock_wait = db.lock_wait, _LOCK_WAIT
    try:
        if waiting.events:
            catch_up(profile, waiting)
        decide_marked(profile, silent)
    except Error as error:
        is_full = waiting.size > backlog.LIMIT
        detail = f"{found}, and cannot be decided" if waiting.events else "Changed transfers cannot be decided again"
        detail += f". {error.message}" + " The backlog is full, so `listen` answers 503." * is_full
        yield Check("backlog", "fail", f"{detail} The other rows may be out of date.", error.hint)
        return
    finally:
        db.lock_wait = patience
    if age > _SLOW:
        yield Check("backlog", "warn", f"{found}. This command has decided them.", "Read the log of `listen`.")
    else:
        yield Check("backlog", "pass", "Every acknowledged webhook is decided.")
