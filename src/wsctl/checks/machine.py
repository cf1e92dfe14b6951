"""Whether this machine can receive webhooks."""

import time
from collections.abc import Iterator

from wsctl.inbox.repository import listeners
from wsctl.profile.profile import Profile
from wsctl.providers.records import Check, CheckStatus
from wsctl.times import span

_GIB = 1 << 30


def machine(profile: Profile) -> Iterator[Check]:
    if seen := listeners.last_seen(profile.db):
        running, at = seen
        if running:
            yield Check("listen", "pass", f"{running} running.")
        else:
            yield Check(
                "listen", "fail", f"It is not running, and last ran {span(time.time() - at)} ago.", "wsctl listen"
            )
    if (free := profile.db.free_bytes()) is not None:
        status: CheckStatus = "pass" if free > _GIB else "warn" if free > _GIB / 10 else "fail"
        fix = None if status == "pass" else "Free some space, but never touch the -wal file beside the profile."
        yield Check("disk", status, f"{free / _GIB:.1f} GiB are free where the profile is.", fix)
