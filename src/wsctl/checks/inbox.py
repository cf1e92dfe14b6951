"""Checks of the inbox, for `status` and `reconcile`."""

from collections.abc import Iterator, Sequence

from wsctl import clock
from wsctl.check_rows import Check, findings
from wsctl.forwarding import sending
from wsctl.forwarding.app import destination, was_paused_by_app
from wsctl.inbox.overlap import doubles
from wsctl.inbox.repository import events, policy, queue, transfers
from wsctl.profile.profile import Profile
from wsctl.times import rfc3339, span, within
from wsctl.words import counted

_SYNC_IS_OLD = 3600
_ALARMS_LAST = 86400


def restored(profile: Profile) -> Iterator[Check]:
    if (stored := policy.load(profile.db)).awaits_comparison and stored.restored_at:
        age = span(clock.now() - stored.restored_at)
        detail = f"The profile was restored {age} ago, and your app may know of later rulings. "
        detail += "Compare the two, with a --since that is earlier than the backup's last deposit."
        yield Check("restore", "warn", detail, "wsctl reconcile --against credited.csv --since TIME")


def quarantine(profile: Profile) -> Check:
    found = [f"{event.event_id} ({event.note})" for event in events.find(profile.db, state="quarantined")]
    fix = "wsctl events list --state quarantined"
    return findings(
        "quarantine", found, "warn", "Authentic events that wsctl cannot read", "No event is quarantined.", fix
    )


def stuck(profile: Profile, after: float) -> Check:
    found = transfers.find(profile.db, state="pending", until=clock.now() - after)
    items = [f"{transfer.id} ({transfer.provider_status})" for transfer in found if not transfer.rejected]
    fix = "wsctl transfers list --state pending"
    return findings("stuck transfers", items, "warn", f"Pending for over {span(after)}", "None is overdue.", fix)


def uncredited(profile: Profile, since: float | None) -> Iterator[Check]:
    """Money that came in and that the app will not credit by itself."""
    if found := transfers.uncreditable_ids(profile.db, since):
        problem = "Not credited, since they are newly minted, or the provider calls them only confirmed"
        yield findings("not creditable", found, "warn", problem, "", "wsctl transfers show ID")


def not_forwarded(profile: Profile, since: float | None) -> Iterator[Check]:
    if policy.load(profile.db).forward_since is not None and (found := transfers.untold_ids(profile.db, since)):
        problem = "Creditable, but too old to be sent to your app unasked. Send any that it has not credited"
        yield findings("not forwarded", found, "warn", problem, "", "wsctl forwards resend ID")


def alarms(profile: Profile) -> Iterator[Check]:
    if (reader := profile.provider.reader({})).alarm_type:
        since = clock.now() - _ALARMS_LAST
        found = events.find(profile.db, state="accepted", type=reader.alarm_type, since=since, pruned_too=False)
        items = dict.fromkeys(reader.alarm(event.body) for event in found)
        fix = f"wsctl events list --type {reader.alarm_type} --since 1d"
        yield findings(
            "alarms", items, "warn", "Alarms from the provider in the last day", "None in the last day.", fix
        )


def seen_twice(profiles: Sequence[Profile], since: float | None) -> Check:
    pairs = (double.names for double in doubles(profiles, since) if not double.is_one_message)
    found = [" and ".join(f"{name} in {profile}" for profile, name in pair) for pair in pairs]
    problem = "Payments that two profiles could credit"
    fix = "Keep one of each, and `wsctl transfers reject` the other in its profile."
    return findings("seen twice", found, "fail", problem, "No payment is credited twice.", fix)


def accepted_gaps(profile: Profile, since: float | None) -> Check:
    gaps = [
        f"{rfc3339(gap.last_read_at) or 'the start'} (accepted {rfc3339(int(gap.accepted_at))})"
        for gap in profile.cursors.gaps()
        if within(gap.accepted_at, since, None)
    ]
    found = "Events expired from the feed unread, after these times"
    return findings("cursor gaps", gaps, "warn", found, "No cursor has expired.", "Check those periods on the chain.")


def recency(profile: Profile) -> Iterator[Check]:
    now, event_at, sync_at = clock.now(), events.last_webhook_at(profile.db), policy.last_sync_at(profile.db)
    if not events.last_seq(profile.db) and sync_at is None:
        yield Check("inbox", "skip", "The inbox is not in use: nothing was received or synced.")
        return
    # No length of silence is wrong for every account, so this row neither passes nor fails.
    last = f"The last webhook came {span(now - event_at)} ago." if event_at else "No webhook has come yet."
    yield Check("last event", "skip", last)
    if sync_at and now - sync_at < _SYNC_IS_OLD:
        yield Check("last sync", "pass", f"{span(now - sync_at)} ago.")
    else:
        yield Check("last sync", "warn", f"{span(now - sync_at)} ago." if sync_at else "Never.", "wsctl events sync")


def forwards(profile: Profile) -> Iterator[Check]:
    if policy.load(profile.db).forward_since is None:
        return
    backlog = queue.backlog(profile.db)
    if destination(profile) is None:
        detail = f"Forwarding is paused, with {counted(backlog.pending + backlog.dead, 'message')} waiting."
        fix = "wsctl forwards enable URL"
        if was_paused_by_app(profile):
            yield Check("forwards", "fail", f"Your app answered 410 Gone. {detail}", fix)
        else:
            yield Check("forwards", "warn" if backlog.oldest else "skip", detail, fix)
        return
    if backlog.oldest is None:
        yield Check("forwards", "pass", "Your app has taken every message that was queued.")
        return
    age = clock.now() - backlog.oldest
    detail = f"{backlog.pending} waiting ({backlog.failing} failing), {backlog.dead} dead; the oldest for {span(age)}."
    if (reason := sending.reason_to_wait(profile.db)) and not backlog.dead:
        yield Check("forwards", "warn", f"{detail} Nothing is sent while {reason}.", "wsctl events sync")
    elif backlog.dead:
        yield Check("forwards", "fail", detail, "wsctl forwards retry")
    elif backlog.failing:
        yield Check("forwards", "fail" if age > 300 else "warn", detail, "wsctl forwards list --state failing")
    elif age > 60:
        yield Check("forwards", "warn", detail, "wsctl listen")
    else:
        yield Check("forwards", "pass", detail)


def expiring_keys(profile: Profile) -> Iterator[Check]:
    """An expiring key is a problem only if no other key replaces it."""
    now, keys = clock.now(), profile.keys.webhook_keys().values()
    for key in keys:
        if key.expires_at is None:
            continue
        left = key.expires_at - now
        when = f"{key.id} expired {span(-left)} ago" if key.expired(now) else f"{key.id} expires in {span(left)}"
        peers = (other for other in keys if key.endpoint_id in (None, other.endpoint_id))
        successors = [other for other in peers if other.expires_at is None or other.expires_at > key.expires_at]
        if not successors:
            fix = f"wsctl webhooks rotate-secret {key.endpoint_id or 'ID'}"
            yield Check("keys", "fail" if key.expired(now) else "warn", f"{when}, and nothing replaces it.", fix)
        elif not key.expired(now):
            yield Check("keys", "pass", f"{when}; {successors[0].id} replaces it.")


def unfinished(profile: Profile) -> Iterator[Check]:
    for entry in profile.journal.unfinished():
        detail = f"An operation began {span(clock.now() - entry.started_at)} ago, and has not finished."
        yield Check("unfinished", "warn", detail, entry.command)
