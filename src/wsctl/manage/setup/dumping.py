"""Writing profiles as the file that `profile apply` reads. It holds no secret."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import to_builtins

from wsctl.chains.chain import KNOWN
from wsctl.forwarding.app import destination
from wsctl.inbox.repository import assets, nodes
from wsctl.manage.setup.file import DECLARED, AssetEntry, NodeEntry, ProfileEntry, Source
from wsctl.profile.profile import Profile
from wsctl.profile.settings import by_name, setting_name
from wsctl.redaction import inert_json

_TABLES, _LISTS = ("settings", "secrets"), ("nodes", "assets", "subscriptions")


def entry_of(profile: Profile) -> dict[str, Any]:
    """Each secret has the source that `profile apply` last gave it, or else a variable that is named after it."""
    declared = profile.vault.get(DECLARED, ProfileEntry) or ProfileEntry("")
    sources = {setting_name(name): value for name, value in (declared.settings | declared.secrets).items()}

    def variable(name: str) -> Source:
        return Source(env=re.sub(r"\W", "_", f"{profile.name}_{name}").upper())

    entry = ProfileEntry(profile.provider.name, webhook_url=declared.webhook_url, subscriptions=declared.subscriptions)
    if profile.db.is_shared:
        entry.store = declared.store or profile.db.location.rpartition(" (schema")[0]
    if target := destination(profile):
        may_hold_a_token = urlsplit(target.url).query and variable("app-url")
        entry.app_url = declared.app_url if isinstance(declared.app_url, Source) else may_hold_a_token or target.url
    for name, value in by_name(profile.settings, profile.provider).items():
        if name in profile.provider.options and profile.provider.options[name].placeholder == "FILE":
            entry.settings[name] = sources.get(name) or variable(name)
        elif isinstance(sources.get(name), dict):
            entry.settings[name] = sources[name]
        else:
            entry.settings[name] = value.split() if name == "callback-path" else value
    made_by_wsctl = "forward-secret", "webhook-key"
    for name in (*profile.keys.credentials(), "webhook-key"):
        if name in sources or name not in made_by_wsctl:
            entry.secrets[name] = sources.get(name) or variable(name)
    for state in nodes.states(profile.db).values():
        urls = [node.url for node in declared.nodes if node.chain.lower() == state.name]
        urls += [variable(f"node-{state.name}-{number + 1}") for number in range(len(urls), state.node_count)]
        kind, chain_id = (None, None) if state.name in KNOWN else state.chain[1:3]
        entry.nodes += [
            NodeEntry(state.name, url, kind, chain_id, state.confirmations) for url in urls[: state.node_count]
        ]
    entry.assets = [AssetEntry(*asset) for asset in assets.stored(profile.db)]  # type: ignore[arg-type]
    return dict(to_builtins(entry))


def as_toml(profiles: Mapping[str, Mapping[str, Any]]) -> str:
    return "\n".join(line for name, entry in profiles.items() for line in _lines(f"profiles.{_key(name)}", entry))


def _lines(heading: str, entry: Mapping[str, Any]) -> Iterator[str]:
    tables = [(f"[{heading}]", {key: value for key, value in entry.items() if key not in (*_TABLES, *_LISTS)})]
    tables += [(f"[{heading}.{name}]", entry[name]) for name in _TABLES if name in entry]
    tables += [(f"[[{heading}.{name}]]", item) for name in _LISTS for item in entry.get(name, ())]
    for title, table in tables:
        yield from (title, *(f"{_key(key)} = {_value(value)}" for key, value in table.items()), "")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, once every control character is escaped."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_value(item)}' for key, item in value.items())} }}"
    return inert_json(json.dumps(value, ensure_ascii=False))
