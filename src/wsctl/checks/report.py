"""Shared by all checks: rows from lists of findings, and JUnit XML."""

from collections.abc import Callable, Iterable, Sequence
from xml.etree import ElementTree

from wsctl.errors import CredentialError, Error, Unsupported
from wsctl.providers.records import Check, CheckStatus
from wsctl.redaction import inert
from wsctl.samples import Sample

_SAMPLED = 5


def findings(
    name: str, items: Iterable[str] | Sample, status: CheckStatus, found: str, clean: str, fix: str | None = None
) -> Check:
    """A row that passes with the text `clean` if there are no items, or else says `found` and names a few."""
    sample = items if isinstance(items, Sample) else Sample(items)
    if not sample.count:
        return Check(name, "pass", clean)
    more = f" and {sample.count - _SAMPLED} more" if sample.count > _SAMPLED else ""
    detail = f"{found} ({sample.count}): {', '.join(sample.items[:_SAMPLED])}{more}."
    return Check(name, status, detail, fix, sample.items)


def attempt(name: str, check: Callable[[], Iterable[Check]]) -> list[Check]:
    """A check that cannot run becomes a failed row, and the others go on. Rejected credentials stop them all."""
    try:
        return list(check())
    except CredentialError:
        raise
    except Unsupported as error:
        return [Check(name, "skip", f"Not checked: {error.message}", error.hint)]
    except Error as error:
        request = f" (request {error.request_id})" if error.request_id else ""
        return [Check(name, "fail", f"Could not be checked: {error.message}{request}", error.hint)]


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
