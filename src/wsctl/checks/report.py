"""Shared by all checks: turning an error into a row, and JUnit XML."""

from collections.abc import Callable, Iterable, Sequence
from xml.etree import ElementTree

from wsctl.check_rows import Check
from wsctl.errors import Error, Unsupported, outcome_of
from wsctl.redaction import inert


def attempt(name: str, check: Callable[[], Iterable[Check]]) -> list[Check]:
    """A check that cannot run becomes a failed row, and the others go on."""
    rows = outcome_of(lambda: list(check()))
    return [not_checked(name, rows)] if isinstance(rows, Error) else rows


def not_checked(name: str, error: Error) -> Check:
    if isinstance(error, Unsupported):
        return Check(name, "skip", f"Not checked: {error.message}", error.hint)
    request = f" (request {error.request_id})" if error.request_id else ""
    return Check(name, "fail", f"Could not be checked: {error.message}{request}", error.hint)


def junit(suite: str, checks: Sequence[Check], failing: Sequence[str]) -> str:
    root = ElementTree.Element("testsuites")
    failures = sum(check.status in failing for check in checks)
    skipped = sum(check.status == "skip" for check in checks)
    counts = {"tests": str(len(checks)), "failures": str(failures), "errors": "0", "skipped": str(skipped)}
    parent = ElementTree.SubElement(root, "testsuite", {"name": suite} | counts)
    for check in checks:
        names = {"classname": _xml(check.profile or suite), "name": _xml(check.check)}
        case = ElementTree.SubElement(parent, "testcase", names)
        text = "\n".join(map(_xml, filter(None, [check.detail, check.fix, *check.items])))
        if check.status in failing or check.status == "skip":
            tag = "skipped" if check.status == "skip" else "failure"
            ElementTree.SubElement(case, tag, message=_xml(check.detail)).text = text
        else:
            ElementTree.SubElement(case, "system-out").text = f"{check.status}: {text}"
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _xml(text: str) -> str:
    return inert(text).replace("\ufffe", "").replace("\uffff", "")
