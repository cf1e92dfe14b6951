"""What happens before a command reads a profile: upgrading its format, and deciding the webhooks that still wait.

Modules that are slow to load are imported only if there is such work to do.
"""

from wsctl.inbox.repository import undecided
from wsctl.profile.profile import Profile
from wsctl.progress import Progress
from wsctl.store import backlog
from wsctl.store.schema import is_current


def upgrade_if_old(profile: Profile, progress: Progress) -> None:
    if not is_current(profile.db):
        from wsctl.ingest.upgrade import upgrade

        upgrade(profile, progress)


def catch_up(profile: Profile, progress: Progress) -> None:
    """Decides the webhooks that `listen` has acknowledged, and whatever an earlier command left undone."""
    if (waiting := backlog.extent(profile.db)).events:
        from wsctl.inbox.backlog import catch_up

        catch_up(profile, waiting)
    if undecided.has_any(profile.db):
        from wsctl.inbox.redecide import decide_marked

        decide_marked(profile, progress)
