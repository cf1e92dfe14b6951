"""The manual's own code, so that tests run what readers copy."""

import re

from tests.support import ROOT


def blocks(page, language, heading=None):
    text = (ROOT / page).read_text("utf-8")
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)
    assert found, f"{page} has no {language} under {heading}"
    return found
