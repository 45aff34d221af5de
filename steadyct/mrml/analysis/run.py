"""One run of the emphysema test, as the scene holds it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from steadyct.errors import InputError
from steadyct.mrml.dependencies import ensure_libraries
from steadyct.mrml.scene.fingerprints import why_outdated
from steadyct.mrml.scene.nodes import (
    COMPARED,
    OWNS,
    other_version,
    record_of,
    referenced,
    root_of,
    run_of,
)
from steadyct.progress import Progress

if TYPE_CHECKING:
    from steadyct.analysis.findings import Findings

Node = Any

_NEEDED = {"emphysema", "subtypes", "anatomy map", "harmonized scan"}


class Run:
    """Known by its table of scores. Its findings are restored when they are first needed."""

    def __init__(
        self,
        scores: Node,
        findings: Findings | None = None,
        earlier: Run | None = None,
        comparison: Any = None,
    ) -> None:
        self.scores, self._findings, self._earlier = scores, findings, earlier
        self.comparison = comparison
        """Its `FollowUp` or `AirTrapping`, while that is in memory."""

    @property
    def nodes(self) -> dict[str, Node]:
        """Its outputs by role."""
        return run_of(self.scores)

    @property
    def scan(self) -> Node:
        """The volume that was analysed, if that is still in the scene."""
        return root_of(self.scores)

    @property
    def earlier(self) -> Run | None:
        """The run that this one was compared with, if that is still in the scene."""
        change = self.nodes.get("change")
        scores = change and change.GetNodeReference(COMPARED)
        if self._earlier is None or self._earlier.scores is not scores:
            self._earlier = Run(scores) if scores else None
        return self._earlier

    @property
    def is_in_memory(self) -> bool:
        """If not, `findings` takes some seconds."""
        return self._findings is not None

    def remember(self, findings: Findings) -> None:
        """Take these as its findings, which its outputs are about to show."""
        self._findings = findings

    def obstacle(self) -> str:
        """Say why there are no `findings` to be had, or return ""."""
        if version := other_version(self.scores):
            return str(_("These results are from SteadyCT {}. Press Apply.").format(version))
        # Slicer 5.10 saves hidden volumes in a .mrb file only.
        kept = [node for node in referenced(self.scores, OWNS) if node.GetImageData()]
        if not (self.nodes.keys() >= _NEEDED and len(kept) >= 2 and self.scan):
            return str(_("Some of this run's volumes are missing. Press Apply."))
        return why_outdated(self.scores)

    def findings(self, progress: Progress | None = None) -> Findings:
        """Return what was found, at the significance that the scene shows."""
        if reason := self.obstacle():
            raise InputError(reason)
        if self._findings is None:
            ensure_libraries()
            from steadyct.mrml.analysis.saved import restore_findings

            self._findings = restore_findings(self.nodes, progress)
        significance = record_of(self.scores)["options"]["significance"]
        if significance != self._findings.options["significance"]:
            self._findings = self._findings.at_significance(significance)
        return self._findings
