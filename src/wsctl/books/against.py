"""The rows of `reconcile --against`."""

from collections.abc import Iterator

from wsctl.books.comparing import Comparison
from wsctl.books.credits import Credits
from wsctl.check_rows import Check, findings

# For each row: the text for findings, the text for none, and the fix.
_ROWS = {
    "unreadable rows": ("Rows without a whole id", "Every row has an id.", "Export the file again, with ids as text."),
    "missing": (
        "Deposits that your records lack",
        "Every deposit is in your records.",
        "Check each on the chain, then credit it.",
    ),
    "extra": (
        "Records that match no creditable deposit",
        "Every record is a creditable deposit.",
        "Find out why each was credited.",
    ),
    "reverted": ("Records whose deposit was reverted", "No record was reverted.", "Take those credits back."),
    "doubled": (
        "Deposits that are recorded more than once",
        "No deposit is recorded twice.",
        "Check that each was credited once.",
    ),
    "amounts": (
        "Records with another amount or asset",
        "Every amount agrees.",
        "Correct those credits. If a column was mistaken for the asset, add `--column asset=`.",
    ),
}


def against(comparison: Comparison, credits: Credits) -> Iterator[Check]:
    found = comparison.found
    incomplete = " and ".join(profile.name or profile.provider.title for profile in comparison.incomplete)
    unknown_words = f"Rows that match no deposit. They may be true, since the inbox of {incomplete} may be incomplete"
    look_up = "Look each up with `wsctl chain tx`."
    for name, (words, clean, fix) in _ROWS.items():
        check = findings(name, found[name], "fail", words, clean, fix)
        if name == "missing" and found["unreadable rows"].count:
            detail = f"Not checked. No row names {found[name].count} deposits, but the unreadable ones may."
            check = Check(name, "skip", detail, "Fix the unreadable rows, and run this again.")
        elif name == "missing" and check.status == "fail" and comparison.unknown_rows:
            check.fix = (
                "Some rows match no known deposit, and may mean these. Fix those rows first: see --column id=HEADING."
            )
        elif name == "amounts" and check.status == "pass" and not credits.amount_column:
            check = Check(
                name, "skip", "Not checked: the file has no amounts.", "Name them with --column amount=HEADING."
            )
        elif name == "amounts" and check.status == "pass" and (unknown := found["amounts unknown"]).count:
            words = "Not checked where the row has no amount, or its asset no decimals or symbol"
            check = findings(name, unknown, "skip", words, "", "Fill them in, or see `wsctl assets set --help`.")
        elif name == "amounts" and check.status == "pass":
            detail = f"{comparison.amounts_compared} were compared, from the column {credits.amount_column}."
            check = Check(name, "pass" if comparison.amounts_compared else "skip", detail)
        elif name == "extra" and check.status == "pass" and found["unknown"].count:
            check = findings(name, found["unknown"], "warn", unknown_words, "", look_up)
        elif check.status == "pass" and incomplete and name in ("missing", "extra", "reverted"):
            detail = f"Not checked in full, since {incomplete} may lack true deposits. Nothing was found in the rest."
            check = Check(name, "skip", detail)
        yield check
    if found["extra"].count and found["unknown"].count:
        yield findings("unknown", found["unknown"], "warn", unknown_words, "", look_up)
    if found["not incoming"].count:
        fix = "If those were credited, take them back."
        yield findings("not incoming", found["not incoming"], "warn", "Records of money that did not come in", "", fix)
