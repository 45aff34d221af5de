"""Model-labelled points on visible fissures, and how far a lobe map's borders lie from them."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from steadyct.anatomy.structures import FISSURES

POINTS = defaultdict(list)
"""LPS positions in mm, by scan and fissure. They were marked before any lobe was found."""

with (Path(__file__).parent / "benchmarks" / "fissure_points.csv").open(encoding="utf-8") as file:
    for row in csv.DictReader(file):
        POINTS[row["scan"], row["fissure"]].append([float(row[f"{axis}_mm"]) for axis in "xyz"])


def border_distances(anatomy, name):
    """Return, for each fissure that is both marked and reported, its points' distances in mm."""
    scan, distances = anatomy.scan, {}
    for fissure, (above, below) in FISSURES.items():
        if (name, fissure) not in POINTS or above[0].lung not in anatomy.lobe_sources:
            continue
        sides = np.zeros(6, np.uint8)
        sides[list(above)], sides[list(below)] = 1, 2
        faces = []
        for axis, step in enumerate(np.eye(3)):
            turned = np.moveaxis(sides[anatomy.lobes], axis, 0)
            meeting = np.moveaxis(turned[1:] + turned[:-1] == 3, 0, axis)
            faces.append(
                np.transpose(np.unravel_index(np.flatnonzero(meeting), meeting.shape)) + step / 2
            )
        indices = [
            scan.source.TransformPhysicalPointToContinuousIndex(p) for p in POINTS[name, fissure]
        ]
        points = np.array(indices)[:, ::-1] - [part.start for part in scan.box]
        distances[fissure] = KDTree(np.vstack(faces) * scan.spacing_mm).query(
            points * scan.spacing_mm
        )[0]
    return distances
