"""Adding `-p NAME` or `--provider NAME` to the commands in hints, so that they act on the same account."""

import re

_NEEDS_NO_SELECTOR = re.compile(r" (-p|--provider|--all|--help)( |$)|^wsctl (profile add|keys generate|sandbox)\b")


def is_command(text: str) -> bool:
    return text.startswith("wsctl ")


def with_selector(command: str, selector: str) -> str:
    """`selector` is `-p NAME`, `--provider NAME`, or empty for the active profile."""
    return command if _NEEDS_NO_SELECTOR.search(command) else f"{command} {selector}".rstrip()


def with_selectors(text: str, selector: str) -> str:
    """Adds the selector to a bare command, or to each command that a sentence has in backticks."""
    if is_command(text):
        return with_selector(text, selector)
    return re.sub(r"(?<=`)wsctl [^`]+(?=`)", lambda command: with_selector(command[0], selector), text)
