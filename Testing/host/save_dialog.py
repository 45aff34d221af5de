"""The file names that File > Save gives nodes, after a .mrb has been saved."""

import re

import slicer


def file_names():
    """Return one for each node that the dialog lists, as qSlicerSaveDataDialog makes them."""
    names = []
    for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
        if node.GetSaveWithScene() and not node.GetHideFromEditors() and node.GetStorageNode():
            safe = re.sub(r"[^A-Za-z0-9 \-_.()$!~#'%^{}]", "", node.GetName()).strip()
            # Without a file name, what follows a dot is taken for the extension.
            stem = safe if node.GetStorageNode().GetFileName() else safe.rpartition(".")[0] or safe
            names.append(f"{stem}.{node.GetStorageNode().GetDefaultWriteFileExtension()}".lower())
    return names
