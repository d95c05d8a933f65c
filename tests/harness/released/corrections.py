"""Differences from a release, and the table in docs/upgrading.md that allows some of them."""

import enum
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.exporter import REPOSITORY

PAGE = REPOSITORY / "docs/upgrading.md"
_HEADER = "| Metric or setting | Change | Where, and why | Tested on |\n|---|---|---|---|\n"


class Change(enum.StrEnum):
    HIGHER = "Higher"
    LOWER = "Lower"
    ABSENT = "Absent"
    ADDED = "More series"
    RELABELLED = "Other labels"
    RETYPED = "Other type"
    DOES_NOT_START = "Does not start"
    REFUSES_CLIENTS = "Refuses clients"
    OTHER_ANSWER = "Other answer"


@dataclass(frozen=True)
class Difference:
    # A metric, or a key of the web configuration.
    subject: str
    change: Change
    # The series' `id`, or its labels if it has no `id`; or the name of a web configuration.
    place: str
    detail: str

    def __str__(self) -> str:
        return f"{self.subject} on {self.place}: {self.change}: {self.detail}"


@dataclass(frozen=True)
class Correction:
    subjects: list[str]
    change: Change
    # Patterns, as in a shell.
    places: list[str]

    def allows(self, difference: Difference) -> bool:
        return (
            difference.subject in self.subjects
            and difference.change == self.change
            and any(fnmatchcase(difference.place, pattern) for pattern in self.places)
        )

    def unused(self, differences: Iterable[Difference]) -> list[str]:
        """The subjects and patterns that allow none of `differences`."""
        allowed = list(filter(self.allows, differences))
        subjects = [it for it in self.subjects if all(it != seen.subject for seen in allowed)]
        places = [it for it in self.places if not any(fnmatchcase(s.place, it) for s in allowed)]
        return subjects + places


def corrections() -> list[Correction]:
    _, header, rest = PAGE.read_text().partition(_HEADER)
    if not header:
        raise ValueError(f"{PAGE} has no table that starts with {_HEADER!r}")
    return [_parse_row(row) for row in rest.split("\n\n")[0].splitlines()]


def _parse_row(row: str) -> Correction:
    subjects, change, reason, places = (cell.strip() for cell in row.strip("|").split("|"))
    parsed = Correction(_code_spans(subjects), Change(change), _code_spans(places))
    if not (parsed.subjects and reason and parsed.places):
        raise ValueError(f"a row of {PAGE} has an empty cell: {row}")
    return parsed


def _code_spans(cell: str) -> list[str]:
    return re.findall("`(.+?)`", cell)
