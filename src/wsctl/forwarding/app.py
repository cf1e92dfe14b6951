"""Turning forwarding on and off, sending messages again, and signing what is forwarded as Standard Webhooks."""

import base64
import hmac
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from wsctl import clock
from wsctl.batches import batched
from wsctl.errors import InputError, UsageError
from wsctl.grouping import grouped
from wsctl.inbox import messages, outbox
from wsctl.inbox.announcing import News, credit_ids, must_wait
from wsctl.inbox.batch import Batch
from wsctl.inbox.history import find_transfers
from wsctl.inbox.repository import events, policy, queue, transfers
from wsctl.money.model import Transfer
from wsctl.money.rules import lead
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.providers.provider import CREDIT_PREFIX
from wsctl.store.database import yield_write_lock
from wsctl.urls import canonical, check_url, origin

if TYPE_CHECKING:
    from wsctl.wire.sender import Answer

_CLOCK_SLACK = 3600  # The provider's clock may date an event later than ours received it.
_CHUNK = 500
_APP_IS_GONE, _TESTED_AT = "app_is_gone", "app_tested_at"


class Destination(NamedTuple):
    url: str
    keys: dict[bytes, float]
    """Each key that signs, and until when."""

    def headers(self, message_id: str, body: bytes, now: float) -> dict[str, str]:
        timestamp = str(int(now))
        signed = f"{message_id}.{timestamp}.".encode() + body
        signatures = (hmac.digest(key, signed, "sha256") for key, until in self.keys.items() if now < until)
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(f"v1,{base64.b64encode(signature).decode()}" for signature in signatures),
        }


def check_forward_secret(secret: str) -> str:
    if not re.fullmatch(r"(whsec_)?([A-Za-z0-9+/]{4}){8,21}([A-Za-z0-9+/]{2,3}={0,2})?", secret):
        hint = "Leave it unset, and `wsctl forwards enable` makes one."
        raise InputError("A forward-secret is whsec_ and 24 to 64 bytes in base64.", hint, code="invalid_key")
    return secret


def destination(profile: Profile) -> Destination | None:
    url = profile.vault.get("forward-url", str)
    if not url or not (secret := profile.keys.credentials().get("forward-secret")):
        return None
    secrets = {secret: math.inf} | profile.keys.retiring_forward_secrets()
    return Destination(url, {base64.b64decode(s.removeprefix("whsec_") + "=="): until for s, until in secrets.items()})


def new_secret() -> str:
    return f"whsec_{base64.b64encode(os.urandom(32)).decode()}"


def common_secret(profiles: Iterable[Profile]) -> str:
    """The secret for profiles that have none. Another profile's is reused, so that the app needs only one."""
    found = (profile.keys.credentials().get("forward-secret") for profile in profiles)
    return next(filter(None, found), None) or new_secret()


def enable(profile: Profile, url: str, since: float | None, secret: str) -> tuple[float, int]:
    """Returns the time from which pulled events are forwarded, and how many stored changes that queued."""
    check_url(url, "The URL")
    db = profile.db
    with db.transaction():
        before = policy.load(db).forward_since
        # The present time is cut to whole seconds, since providers round their times down.
        start = next(moment for moment in (since, before, int(clock.now())) if moment is not None)
        if "forward-secret" not in profile.keys.credentials():
            profile.keys.set_credential("forward-secret", secret)
        if (old_url := profile.vault.get("forward-url", str)) != url or start != before:
            profile.vault.put("forward-url", url)
            policy.set_forward_since(db, start)
            was = f"was {origin(old_url)}" if old_url and old_url != url else None
            audit.record(db, "forwards.enable", origin(url), detail=was)
    return start, _queue_stored(profile, start) if since is not None or before is None else 0


def disable(profile: Profile, *, app_is_gone: bool = False) -> None:
    """Only the sending stops. Changes are still queued, for the next `enable`."""
    with profile.db.transaction():
        profile.vault.delete("forward-url")
        profile.db.set_meta(_APP_IS_GONE, app_is_gone or None)
        reason = "The app answered 410 Gone." if app_is_gone else None
        audit.record(profile.db, "forwards.disable", profile.name or "", reason)


def was_paused_by_app(profile: Profile) -> bool:
    return bool(profile.db.meta(_APP_IS_GONE))


def unsent_history(profile: Profile, among: Sequence[Transfer]) -> list[str]:
    """The ids of the transfers in `among` that are credited and that the app has never been told of, as happens to
    deposits from long before forwarding began."""
    if policy.load(profile.db).forward_since is None:
        return []
    stored = transfers.without_claims(profile.db, [transfer.seq or 0 for transfer in among])
    return [transfer.id for transfer in stored if transfer.creditable and not transfer.told]


def retry(profile: Profile, ids: list[str]) -> None:
    """Give dead or failing messages a new round of attempts, starting now."""
    with profile.db.transaction():
        queue.revive(profile.db, ids, clock.now())
        audit.record_many(profile.db, "forwards.retry", [(name, None) for name in ids], None)


def rotate_secret(profiles: Sequence[Profile], overlap: float) -> None:
    for profile in profiles:
        profile.require(["forward-secret"])
    secret = new_secret()
    for profile in profiles:
        profile.keys.rotate_forward_secret(secret, overlap)


def to_resend(profile: Profile, names: Sequence[str], since: float | None) -> list[int]:
    """The `seq` of one transfer for each credit key. A name is a transfer's id, a credit key or a message's id."""
    if policy.load(profile.db).forward_since is None:
        raise UsageError("Forwarding has never been enabled.", "Run `wsctl forwards enable URL`.", code="not_enabled")
    db, seqs = profile.db, dict[str, int]()
    if since is not None:
        seqs = transfers.told_seqs(db, since)
        for keys in batched(queue.streams_delivered_since(db, since), _CHUNK):
            seqs |= transfers.seqs_of_keys(db, keys)
    for name in names:
        found = find_transfers(profile, queue.streams_of(db, [name]).get(name, name))
        seqs |= {t.credit_key: t.seq or 0 for t in found if t.told or t.counted or t.rejected}
    return sorted(seqs.values())


def resend(profile: Profile, seqs: Sequence[int], advance: Callable[[int], None]) -> None:
    """Queue the present state of these transfers, whether or not the app has had it."""
    db = profile.db
    for chunk in batched(seqs, _CHUNK):
        with db.transaction():
            batch, now = Batch(profile), clock.now()
            batch.load(seqs=chunk)
            wanted = {*chunk}
            batch.news = {t.credit_key: News(now, True) for t in batch.transfers.values() if t.seq in wanted}
            batch.save(decision := batch.decide())
            by_key = grouped(decision.transfers, lambda transfer: transfer.credit_key)
            leads = [first for key in batch.news if (first := lead(by_key[key])).told and not must_wait(first)]
            log_ids = credit_ids(db, leads)
            found = [messages.present_state(profile, first, now, log_ids.get(first.credit_key)) for first in leads]
            if not batch.policy.awaits_comparison:
                found += _under_their_logs(profile, leads, log_ids, now)
            if batch.policy.restored_at and not batch.policy.awaits_comparison:
                # The app may have had these ids, and later ones, from the store that the backup replaced.
                found += [messages.next_update(profile, first, now, batch.policy.restored_at) for first in leads]
                transfers.update(db, leads)
            outbox.send_again(db, found)
            audit.record_many(db, "forwards.resend", [(first.id, None) for first in leads], None)
        advance(len(chunk))
        yield_write_lock()


def _under_their_logs(
    profile: Profile, leads: Sequence[Transfer], log_ids: Collection[str], now: float
) -> list[messages.Message]:
    """Messages that use up the log's message id, for credits that were sent under an id made from their credit key (as
    all were in wsctl 0.2.0). Once the app has had an update under the log's id, it drops any later credit of the same
    log, such as another profile's, as a repeat."""
    by_key = (first for first in leads if first.claimed and first.counted and first.credit_key not in log_ids)
    by_log = {messages.log_id(first.chain_ref): first for first in by_key if first.chain_ref}
    used = queue.streams_of(profile.db, by_log)
    return [messages.update_as(name, profile, first, now) for name, first in by_log.items() if name not in used]


async def send_test(profile: Profile, timeout: float) -> tuple[str, "Answer"]:
    """Post a test message directly, bypassing the queue. Returns its id, and the app's answer."""
    from wsctl.wire.sender import Sender

    if (target := destination(profile)) is None:
        raise UsageError("Forwarding is not enabled.", "Run `wsctl forwards enable URL`.", code="not_enabled")
    message_id, now = messages.message_id("test", os.urandom(16).hex()), clock.now()
    body = messages.encode("wsctl.test", now, {"provider": profile.provider.name, "profile": profile.name})
    async with Sender(timeout) as sender:
        answer = await sender.post(target.url, target.headers(message_id, body, now), body)
    with profile.db.transaction():
        profile.db.set_meta(_TESTED_AT, now if answer.succeeded else None)
    return message_id, answer


def has_taken_a_message(profile: Profile) -> bool:
    """Whether the app has accepted a message, or a test message, since `forwards enable` last changed anything."""
    since, tested_at = audit.last_time_of(profile.db, "forwards.enable"), profile.db.meta(_TESTED_AT)
    return any(float(at) >= since for at in (tested_at, queue.last_delivery_at(profile.db)) if at)


def key_space(profile: Profile) -> tuple[str, ...] | None:
    """Two profiles with equal results could send one app the same credit key for different money."""
    url = profile.vault.get("forward-url", str) if profile.provider.ids_repeat else None
    return (profile.provider.name, canonical(url), profile.settings.options.get(CREDIT_PREFIX, "")) if url else None


def key_clash(first: Profile, second: Profile) -> UsageError:
    return UsageError(
        f"{first.name} and {second.name} forward to one URL, and two {first.provider.title} accounts can have the same "
        "record id. Your app would take two deposits for one.",
        f"Tell them apart: `{second.command(f'profile set {CREDIT_PREFIX}={second.name}')}`.",
        code="credit_keys_clash",
    )


def _queue_stored(profile: Profile, since: float) -> int:
    """Uses short transactions, so that a running `listen` keeps acknowledging."""
    db, queued = profile.db, 0
    for seqs in batched(events.seqs_dated_since(db, since, since - _CLOCK_SLACK), _CHUNK):
        with db.transaction():
            batch, found = Batch(profile), events.with_seqs(db, seqs)
            batch.load(ids=[event.transfer_id for event in found if event.transfer_id])
            for event in found:
                if transfer := batch.transfers.get((event.transfer_id or "", event.subscription_id or "")):
                    batch.note_news(transfer.credit_key, event.dated_at)
            batch.save()
            without_transfer = (event for event in found if event.transfer_id is None and not event.is_pruned)
            others = [messages.about_event(profile, event, batch.credit_prefix) for event in without_transfer]
            queued += batch.queued + outbox.enqueue(db, others)
        yield_write_lock()
    return queued
