"""What each entry of a folder of cases is."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from steadyct.errors import InputError
from steadyct.io.files import files_under, volume_name
from steadyct.progress import Progress

_SEGMENTATION = ".seg"
# The voxels of a detached header, and the sidecar that dcm2niix writes.
_COMPANIONS = (".raw", ".zraw", ".raw.gz", ".img", ".img.gz", ".json")
_DOCUMENTS = (
    ".txt", ".md", ".csv", ".tsv", ".xls", ".xlsx", ".ods", ".doc", ".docx", ".pdf", ".json",
    ".xml", ".html", ".log", ".ini", ".db", ".py", ".sh",
)  # fmt: skip


@dataclass(frozen=True)
class CaseEntry:
    """A file or subfolder, under the name of its case. Without `scan`, it is plainly none."""

    name: str
    scan: Path | None
    segmentation: Path | None = None
    fault: str = ""


def entries_of(folder: Path, output: Path) -> dict[str, CaseEntry]:
    """Return every entry but hidden ones, the output, and those that belong to another."""
    if folder.resolve() == output.resolve():
        raise InputError(f"The output {output} is also the folder of cases. Choose another output.")
    entries = _volumes_in(folder) | _other_files_in(folder)
    for entry in filter(Path.is_dir, _shown(folder)):
        volumes = [each for each in _volumes_in(entry).values() if not each.fault]
        holds_output = output.resolve().is_relative_to(entry.resolve())
        has_dicom = (holds_output or len(volumes) == 1) and _holds_dicom_ct(entry)
        if len(volumes) == 1 and not has_dicom:
            entries[f"{entry.name}/"] = replace(volumes[0], name=entry.name)
        elif not holds_output or volumes or has_dicom:
            entries[f"{entry.name}/"] = CaseEntry(entry.name, entry)
        elif entry.resolve() != output.resolve():
            entries[f"{entry.name}/"] = CaseEntry(entry.name, None)
    if not any(entry.scan for entry in entries.values()):
        raise InputError(f"{folder} holds no volume files and no subfolders.")
    return entries


def _shown(folder: Path) -> list[Path]:
    return sorted(path for path in folder.absolute().glob("[!.]*") if path.name != "__MACOSX")


def _volumes_in(folder: Path) -> dict[str, CaseEntry]:
    """A file such as a.seg.nrrd is the segmentation of a.nrrd, not a case."""
    names = {
        file: name for file in _shown(folder) if (name := volume_name(file)) and not file.is_dir()
    }
    files = {name: file for file, name in names.items()}
    alone = "It is a segmentation, and no volume file has its name."
    return {
        file.name: CaseEntry(
            name, file, files.get(name + _SEGMENTATION), alone if scan != name else ""
        )
        for file, name in names.items()
        if (scan := name.removesuffix(_SEGMENTATION)) == name or scan not in files
    }


def _other_files_in(folder: Path) -> dict[str, CaseEntry]:
    files = [path for path in _shown(folder) if not path.is_dir()]
    volumes = filter(None, map(volume_name, files))
    companions = {(name + suffix).lower() for name in volumes for suffix in _COMPANIONS}
    return {
        file.name: CaseEntry(file.name, None)
        if file.suffix.lower() in _DOCUMENTS
        else CaseEntry(file.name, file, fault=_fault_of(file))
        for file in files
        if not volume_name(file) and file.name.lower() not in companions
    }


def _fault_of(file: Path) -> str:
    """Read alone, each slice of a series would get scores of its own."""
    from steadyct.io.dicom.series import read_files

    with suppress(OSError):  # which is named when the case is read
        if any(len(dicom.frames) < 2 for dicom in read_files([file], Progress())):
            return "It is a loose DICOM file. Put each scan's files into a subfolder."
    return ""


def _holds_dicom_ct(folder: Path) -> bool:
    """Then that is the scan, as it is for `analyze`, and a volume file beside it is a stray."""
    from steadyct.io.dicom.series import read_files

    try:
        return any(file.modality == "CT" for file in read_files(files_under(folder), Progress()))
    except OSError:  # which fails this case when it is read, and no other
        return True
