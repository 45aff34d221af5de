"""When a scan was made, and of whom. This stays in memory: no output holds any of it."""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass, field

# What anonymizers put in place of an identifier.
_PLACEHOLDER = re.compile(r"(anon\w*|unknown|none|removed|0*|19000101)")


@dataclass(frozen=True)
class Visit:
    """A study's date, if known, and what its header calls the patient."""

    date: datetime.date | None = None
    _patient: tuple[str, ...] = field(default=("", "", ""), repr=False)

    @classmethod
    def of(cls, study_date: str, patient_id: str, name: str, birth_date: str) -> Visit:
        """Take these DICOM values, any of which may be empty.

        >>> Visit.of("20240229", "", "Doe^Jo", "")
        Visit(date=datetime.date(2024, 2, 29))
        """
        plain = (re.sub(r"[\W_]", "", text).casefold() for text in (patient_id, name, birth_date))
        return cls(
            date_of(study_date),
            tuple("" if _PLACEHOLDER.fullmatch(text) else text for text in plain),
        )

    def is_of_another_patient_than(self, other: Visit) -> bool:
        """Whether an ID, a name or a birth date that both headers give differs."""
        pairs = zip(self._patient, other._patient, strict=True)
        return any(mine and theirs and mine != theirs for mine, theirs in pairs)


def date_of(value: str) -> datetime.date | None:
    """Return a DICOM date, if it is one."""
    try:
        return datetime.datetime.strptime(re.sub(r"\D", "", value), "%Y%m%d").date()
    except ValueError:
        return None
