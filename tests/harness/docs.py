"""What the manual tells its reader to type."""

import re

from harness.exporter import REPOSITORY


def code_blocks(page: str, language: str) -> list[str]:
    """`page` is a path from the top of the repository."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())
