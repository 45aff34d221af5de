"""The lungs, the lobes and the emphysema as a DICOM SEG."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import highdicom
import numpy as np
import pydicom
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import Image, ImageCms
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.tag import Tag

import steadyct
from steadyct.anatomy.regions import Region
from steadyct.anatomy.structures import LUNGS, Lobe
from steadyct.export.study import MAKER, Study, new_uid
from steadyct.volume.terminology import ANATOMICAL_STRUCTURE, SEGMENT_CODES

EMPHYSEMA = Code("87433001", "SCT", "Pulmonary emphysema")

_EMPHYSEMA_COLOUR = (0.88, 0.39, 0.38)
_ONE_PIXEL = {Tag(name): pydicom.DataElement(name, "US", 1) for name in ("Rows", "Columns")}

# The last highdicom for Slicer 5.10's pydicom uses this alias, which its NumPy has dropped.
if highdicom.__version__.startswith("0.22."):
    vars(np).setdefault("float_", np.float64)


@dataclass(frozen=True, eq=False)
class Part:
    """A segment: the voxels of `image` with its `value`, or with any. `region` has its scores."""

    name: str
    region: str | None
    colour: tuple[float, float, float]
    image: sitk.Image
    value: int | None
    tracking_uid: str

    @cached_property
    def _planes(self) -> NDArray[np.uint8]:
        return sitk.GetArrayViewFromImage(self.image)

    def mask_in(self, index: int) -> NDArray[np.bool_]:
        """Return its voxels in one slice."""
        return self._planes[index] == self.value if self.value else self._planes[index] > 0

    @property
    def kind(self) -> tuple[Code, Code, Code | None]:
        """Its category, its type and its side."""
        if self.region is None:
            return codes.SCT.MorphologicallyAbnormalStructure, EMPHYSEMA, None
        kind, side = SEGMENT_CODES[self.name]
        return Code(*ANATOMICAL_STRUCTURE), Code(*kind), side and Code(*side)


def parts_of(
    regions: Collection[str], anatomy: sitk.Image, lobes: sitk.Image | None, emphysema: sitk.Image
) -> Iterator[Part]:
    """Yield each lung and lobe that has scores, then the emphysema, even if there is none."""
    for labels, members in ((anatomy, LUNGS), (lobes, Lobe)):
        for member in members:
            region = Region.of(member)
            if labels is not None and region in regions:
                yield Part(member.label, region, member.colour, labels, member.value, new_uid())
    yield Part("Emphysema", None, _EMPHYSEMA_COLOUR, emphysema, None, new_uid())


def segmentation_of(
    study: Study, slices: list[pydicom.Dataset], parts: list[Part], *, supplied: bool
) -> highdicom.seg.Segmentation:
    """Return a binary SEG on these slices. With `supplied`, a person drew the anatomy or some."""
    # highdicom would check a byte for each voxel of each segment, for longer than the analysis
    # takes. So it lays out the frames of a one-pixel image, and the bits are put in afterwards.
    present = np.array([[part.mask_in(z).any() for part in parts] for z in range(len(slices))])
    stand_ins = [pydicom.Dataset({**dict(each.items()), **_ONE_PIXEL}) for each in slices]
    seg = highdicom.seg.Segmentation(
        stand_ins,
        present[:, None, None, :],
        "BINARY",
        [_described(number, part, supplied) for number, part in enumerate(parts, 1)],
        new_uid(), 1, new_uid(), 1, MAKER, MAKER, steadyct.__version__, "none",
        content_label="STEADYCT",
        content_description="Lungs, lobes and emphysema",
        content_creator_name=f"{MAKER}^",
        transfer_syntax_uid=pydicom.uid.ExplicitVRLittleEndian,
    )  # fmt: skip
    seg.Rows, seg.Columns = slices[0].Rows, slices[0].Columns
    seg.PixelData = _bits(seg, slices, parts)
    seg.BodyPartExamined = "CHEST"
    study.sign(seg, 2, "lungs and emphysema")
    return seg


def _bits(seg: pydicom.Dataset, slices: list[pydicom.Dataset], parts: list[Part]) -> bytes:
    places = {each.SOPInstanceUID: index for index, each in enumerate(slices)}

    def mask_of(frame: pydicom.Dataset) -> NDArray[np.bool_]:
        part = parts[frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1]
        source = frame.DerivationImageSequence[0].SourceImageSequence[0]
        return part.mask_in(places[source.ReferencedSOPInstanceUID])

    # Frames follow each other bit by bit, and any eight end on a whole byte.
    frames = list(seg.PerFrameFunctionalGroupsSequence)
    eights = (list(map(mask_of, frames[start : start + 8])) for start in range(0, len(frames), 8))
    bits = b"".join(np.packbits(masks, bitorder="little").tobytes() for masks in eights)
    return bits + bytes(len(bits) % 2)


def _described(number: int, part: Part, supplied: bool) -> highdicom.seg.SegmentDescription:
    category, kind, side = part.kind
    segment = highdicom.seg.SegmentDescription(
        number,
        part.name,
        category,
        kind,
        "SEMIAUTOMATIC" if supplied else "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence(
            MAKER,
            codes.DCM.MorphologicalOperations if part.region else codes.DCM.HistogramAnalysis,
            steadyct.__version__,
        ),
        tracking_uid=part.tracking_uid,
        tracking_id=part.name,
    )
    if side:
        code = segment.SegmentedPropertyTypeCodeSequence[0]
        code.SegmentedPropertyTypeModifierCodeSequence = [highdicom.sr.CodedConcept.from_code(side)]
    segment.RecommendedDisplayCIELabValue = _lab(part.colour)
    return segment


def _lab(colour: tuple[float, float, float]) -> list[int]:
    """sRGB as DICOM's 16-bit CIELab."""
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    pixel = Image.new("RGB", (1, 1), tuple(round(255 * channel) for channel in colour))
    lab = ImageCms.buildTransform(*profiles, "RGB", "LAB").apply(pixel)
    return [257 * int(np.asarray(band)[0, 0]) for band in lab.split()]
