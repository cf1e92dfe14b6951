"""Making a stored profile fit for a command to look at. Its slow imports wait until they are needed."""

from wsctl.inbox.repository.transfers import has_undecided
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
    if has_undecided(profile.db):
        from wsctl.inbox.redecide import decide_marked

        decide_marked(profile, progress)
