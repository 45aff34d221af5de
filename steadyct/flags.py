"""Warnings with a fixed code each, so that quality control is a filter and not prose."""

from __future__ import annotations

from enum import Enum


class Flag(Enum):
    """A kind of warning. Each step lists its own in a subclass, with what they mean as values.

    >>> class Example(Flag):
    ...     CONTRAST = "Contrast fills the aorta"
    >>> notice = Example.CONTRAST.notice("The aorta reads 200 HU.")
    >>> notice.flag.code, notice
    ('contrast', 'The aorta reads 200 HU.')
    """

    @property
    def code(self) -> str:
        """The name in results.json and in a cohort's table. It never changes."""
        return self.name.lower()

    def notice(self, text: str) -> Notice:
        """Return a warning of this kind."""
        notice = Notice(text)
        notice.flag = self
        return notice


class Notice(str):
    """A warning's sentences, with its `flag`."""

    flag: Flag
