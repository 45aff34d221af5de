"""Labelled candidates for the hole network: from the patches, and from healthy lungs with and
without planted lesions. All slices have 1 mm pixels, as the search does."""

import numpy as np
from scipy import ndimage

from steadyct.emphysema.candidates import (
    MARGIN,
    MATCHED_BLUR_MM,
    OF_PLACE,
    Candidates,
    beside_tissue,
)
from steadyct.emphysema.fine import ALLOWED_NOISE_HU, COARSEST_BLUR_MM, FINEST_BLUR_MM
from steadyct.emphysema.streaks import streak_hu
from steadyct.parallel import spread_over
from steadyct.volume.filters import filter_plane, gaussian_taps
from steadyct.volume.morphology import bounding_box

PATCH_PIXEL_MM, PATCH_BLUR_MM = 0.78, 0.55
# The patches are on a scanner's own scale. The middles of their bullae read this far above air.
PATCH_SCATTER_HU = 8
TILE = 24 + 2 * MARGIN
RIM = 24
UNKNOWN, NORMAL, HOLE, CYST = -1, 0, 1, 2


def blurred(plane, sigma):
    taps = [gaussian_taps(each) for each in np.broadcast_to(sigma, 2)]
    return filter_plane(plane, *taps) if np.max(sigma) > 0.2 else plane


def field(shape, grain, random):
    """Smooth noise with a standard deviation of 1."""
    noise = blurred(random.standard_normal(shape, np.float32), grain)
    return noise / noise.std()


def denoised(hu, random):
    """Return a slice with faint detail smoothed and edges kept, as vendors' filters do."""
    detail = hu - blurred(hu, random.uniform(0.8, 1.4))
    power, limit = blurred(detail * detail, 1.2), random.uniform(20, 70) ** 2
    return hu - detail * random.uniform(0.6, 1) * limit / (limit + power)


def rescanned(hu, random, noisy):
    """Return a slice at another dose and offset, blurred as its noise calls for, and its blur."""
    hu = hu + np.float32(random.normal(0, 4.5))
    if not noisy:
        return hu, FINEST_BLUR_MM
    if random.random() < 0.2:
        return denoised(hu, random), FINEST_BLUR_MM
    grain = random.uniform(0.5, 1.05) * np.exp(random.normal(0, 0.15, 2))
    noise = field(hu.shape, grain, random)
    if random.random() < 0.6:  # a scanner's noise lacks low frequencies
        noise = noise - blurred(noise, random.uniform(1, 2.5))
    noise *= 75 * random.random() ** 1.7 / noise.std()
    allowed = ALLOWED_NOISE_HU * random.uniform(0.7, 1.6)
    for blur in np.linspace(FINEST_BLUR_MM, COARSEST_BLUR_MM, 14):
        added = np.sqrt(blur**2 - FINEST_BLUR_MM**2)
        if blurred(noise[:96, :96], added).std() < allowed:
            break
    return np.ascontiguousarray(blurred(hu + noise, added)), blur


def labelled(hu, lung, truth, blur, random):
    """Return the features, label and place of candidates. Most plainly normal ones are left out."""
    found = Candidates.of(np.ascontiguousarray(hu, np.float32), lung, blur)
    label = truth[found.rows, found.columns]
    plain = (found.lung_hu - found.floor_hu < 28) & (found.floor_hu > -935) & (label == 0)
    kept = (label != UNKNOWN) & (~plain | (random.random(len(label)) < 0.1))
    return found.features[kept], label[kept], found.rows[kept], found.columns[kept]


def patch_tiles(patches):
    """Return the patches as the search would see them, mirrored out to `TILE`."""
    added = np.sqrt(FINEST_BLUR_MM**2 - PATCH_BLUR_MM**2) / PATCH_PIXEL_MM
    hu = ndimage.gaussian_filter(np.minimum(patches, np.float32(100)), added, axes=(1, 2))
    places = (np.arange(TILE) - (TILE - 1) / 2) / PATCH_PIXEL_MM + (patches.shape[1] - 1) / 2
    pixels = np.eye(patches.shape[1])
    rows = np.array([ndimage.map_coordinates(own, [places], mode="reflect") for own in pixels]).T
    return np.float32(rows @ hu @ rows.T - PATCH_SCATTER_HU)


def patch_truth(tile, label):
    """A reader centred each patch on a lesion. Holes are that, and whatever near it is as dark."""
    distance = np.hypot(*(np.mgrid[:TILE, :TILE] - (TILE - 1) / 2))
    if label == "NT":
        return np.where(distance < 10, 0, UNKNOWN)
    small = ndimage.gaussian_filter(np.minimum(tile, -720), MATCHED_BLUR_MM)
    floor = small[distance < 4.5].min()
    lung = np.percentile(small[(distance < 12) & (small <= max(floor, -760))], 65)
    limit = floor + 0.3 * (lung - floor)
    if label == "PL":
        limit = -975
    elif label != "CL1":
        limit = max(limit, -955 if label != "CL3" else -945)
    lesion = (small <= limit) & (distance < (6 if label == "CL1" else 9))
    return np.where(lesion, CYST if label == "PS" else HOLE, UNKNOWN)


def mosaic(tiles):
    """Lay tiles side by side, in one column."""
    return np.ascontiguousarray(tiles.transpose(1, 0, 2).reshape(TILE, -1))


def patch_lungs(tiles):
    inner = np.zeros((TILE, TILE), bool)
    inner[MARGIN:-MARGIN, MARGIN:-MARGIN] = True
    return ndimage.binary_closing(tiles < -450, np.ones((1, 5, 5))) & inner


def from_patches(tiles, labels, folds, copies=24):
    """Return features, labels and folds."""
    random, rows = np.random.default_rng(0), []
    truths, lungs = np.array(list(map(patch_truth, tiles, labels))), patch_lungs(tiles)
    for copy in range(copies):
        for some in np.array_split(random.permutation(len(tiles)), 12):
            turns, flip = random.integers(4), random.choice([-1, 1])
            hu, lung, truth = (
                mosaic(np.rot90(each[some], turns, (1, 2))[:, ::flip])
                for each in (tiles, lungs, truths)
            )
            if copy % 3 == 2:  # at a shallower breath, tissue is denser and air is not
                hu = hu + random.uniform(0, 0.5) * np.interp(hu, (-1000, -800, 0), (0, 200, 0))
            hu, blur = rescanned(hu, random, noisy=copy % 2)
            features, label, _, columns = labelled(hu, lung, truth, blur, random)
            # Destroyed lung has many minima in each patch, which must not outweigh the rest.
            owners = some[columns // TILE]
            share = np.where(np.isin(labels[owners], ("CL3", "PL")), 0.2, 0.55)
            kept = (label == NORMAL) | (random.random(len(label)) < share)
            rows.append((features[kept], label[kept], folds[owners[kept]]))
    return [np.concatenate(each) for each in zip(*rows, strict=True)]


def place_like(features, in_lungs):
    """A patch's place in the chest is not known: give it that of a candidate in a whole lung."""
    random = np.random.default_rng(0)
    for at_pleura in (False, True):
        own, others = (beside_tissue(each) == at_pleura for each in (features, in_lungs))
        features[own, -OF_PLACE:] = random.choice(in_lungs[others, -OF_PLACE:], own.sum())
    # The region around a dark patch may be as dark, or usual lung.
    below_usual = np.maximum(random.uniform(-905, -860, len(features)) - features[:, 1], 0)
    features[:, -OF_PLACE] = below_usual * random.random(len(features))
    features[:, -OF_PLACE] += random.normal(0, 7, len(features))


def parenchyma_of(hu, lung):
    """Return the local density between the vessels, and each pixel's share of such lung."""
    weight = lung & (hu < -720)
    level = (blurred(hu * weight, 5) - 0.8) / (blurred(weight, 5) + 1e-3)
    near = ndimage.binary_dilation(lung, iterations=2)
    return level, np.float32(near * ((50 - hu) / (50 - level)).clip(0, 1))


def some_lobules(shape, random):
    """Return 1 in about two thirds of a slice, and 0 elsewhere, with sharp or soft borders."""
    return (field(shape, random.uniform(12, 20), random) * random.uniform(1, 12) + 0.7).clip(0, 1)


def otherwise_healthy(hu, lung, random):
    """Return a slice that is smoother, or denser in places."""
    level, share = parenchyma_of(hu, lung)
    if random.random() < 0.35:
        return hu - (hu - level).clip(-60, 60) * share * random.uniform(0.3, 0.9)
    return hu + share * some_lobules(hu.shape, random) * random.uniform(20, 130)


def evenly_lucent(hu, lung, random):
    """Return a slice with trapped air: it is dark in places, but its vessels and texture stay."""
    level, share = parenchyma_of(hu, lung)
    change = np.minimum(random.uniform(-964, -925) - level, 0)
    change -= (hu - level).clip(-60, 60) * random.uniform(0.1, 0.5)
    return hu + some_lobules(hu.shape, random) * share * change


def ball(radius, height, thickness, stretch, reach):
    """Return the share of each pixel that a ball fills in a slice, as a scanner blurs it."""
    y, x = stretch @ np.mgrid[-reach : reach + 0.1 : 0.5, -reach : reach + 0.1 : 0.5].reshape(2, -1)
    half = np.sqrt(np.maximum(radius**2 - y * y - x * x, 0))
    chord = np.minimum(height + half, thickness / 2) - np.maximum(height - half, -thickness / 2)
    share = (np.maximum(chord, 0) / thickness).reshape(4 * reach + 1, -1)
    return blurred(share, 2 * FINEST_BLUR_MM)[::2, ::2]


def a_shape(kind, inward, thickness, random):
    """Return the air and the wall of a hole, a cyst or (`NORMAL`) a bronchus."""
    stretch, size = np.eye(2) + random.normal(0, 0.1, (2, 2)), random.random()
    if kind == HOLE:
        radius, wall = 1.3 * 9**size**2.2, 0
    elif kind == CYST:  # many are flattened against the pleura, and not all have a wall that shows
        radius, wall = 2 * 5**size**1.4, random.uniform(0.1, 0.6) * (random.random() < 0.75)
        stretch += np.outer(inward, inward) * 1.5 * random.random() ** 2
    else:  # a tube that crosses the slice at any angle
        radius, along = 0.9 * 4**size, random.normal(size=2)
        wall = random.uniform(0.5, 1.2) + 0.15 * radius
        stretch = np.eye(2) - np.outer(along, along) / (along @ along) * 0.8 * random.random()
    height = random.uniform(-0.8, 0.8) * radius if kind != NORMAL else 0
    reach = min(int((radius + wall) / np.linalg.svd(stretch)[1].min()) + 3, RIM)
    thickness = thickness if kind != NORMAL else min(thickness, radius)
    air = ball(radius, height, thickness, stretch, reach)
    return air, ball(radius + wall, height, thickness, stretch, reach) - air if wall else 0 * air


def planted(hu, lung, thickness, random):
    """Return a slice with holes, cysts and bronchi, put in before blur and noise, and its truth."""
    level, share = parenchyma_of(hu, lung)
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(lung))
    drawing = np.zeros((5, *np.add(hu.shape, 2 * RIM)), np.float32)
    holes, walls, emptied, air, kinds = drawing
    slopes, crowded = np.array(np.gradient(blurred(depth, 1))), random.random() < 0.25
    places = np.argwhere(lung & (hu < -750))
    depths = depth[*places.T]
    for _ in range(len(places) // (130 if crowded else 150)):
        kind = HOLE if crowded else random.choice([HOLE, CYST, NORMAL], p=[0.55, 0.27, 0.18])
        on_pleura = kind == CYST and random.random() < 0.9  # the others lie on a fissure
        wanted = 1.5 + 6 * random.random() ** 2.5
        fitting = np.abs(depths - wanted) < 0.7 if on_pleura else depths > 4
        if not fitting.any():
            continue
        y, x = places[random.choice(np.flatnonzero(fitting))]
        own, wall = a_shape(kind, slopes[:, y, x] * on_pleura, thickness, random)
        reach, radius = len(own) // 2, np.sqrt(np.sum(own > own.max() / 2) / np.pi)
        if (kind == CYST and not wall.any() and depth[y, x] > radius + 1) or (
            kind == HOLE and depth[y, x] < radius + 1
        ):
            kind = HOLE + CYST - kind  # without a wall, only its place names it
        box = tuple(slice(middle + RIM - reach, middle + RIM + reach + 1) for middle in (y, x))
        walls[box] = np.maximum(walls[box], wall)
        # Not all tissue is gone from a centrilobular hole.
        left = (
            80 * random.random() ** 1.3
            if kind == HOLE and radius > 2
            else 40 * random.random() ** 2
        )
        air[box][own > holes[box]] = left - 1000
        kinds[box][own > holes[box]] = kind
        holes[box] = np.maximum(holes[box], own)
        emptied[box] = np.maximum(emptied[box], own * (kind != HOLE or random.random() < 0.7))
    holes, walls, emptied, air, kinds = drawing[:, RIM:-RIM, RIM:-RIM]
    emptied *= (depth - 2).clip(0, 1)
    noise = field(hu.shape, 0.7, random) * random.uniform(3, 13)
    hu = hu + emptied * (level - hu) + np.sqrt(emptied * (2 - emptied).clip(0)) * noise
    share = share + emptied * (1 - share)
    hu += share * (holes * np.minimum(air - level, 0) + walls * (20 - level))
    visible = (holes * share > 0.4) & (holes * (level - air) > 32)
    return hu, np.where(visible, kinds.astype(int), np.where(holes > 0.05, UNKNOWN, NORMAL))


def from_lung(fine, levels, seed, slices=30):
    """Return features and labels from the part of a scan that has no holes."""
    random, rows = np.random.default_rng(seed), []
    levels = [level for level in levels if fine.lung[level].sum() > 300]

    def add(hu, lung, truth, noisy, real=False):
        hu, blur = rescanned(hu, random, noisy)
        features, label, *_ = labelled(hu, lung, truth, blur, random)
        rows.append((features, label, np.full(len(label), real)))

    for count, index in enumerate(spread_over(len(levels), 3 * slices)):
        box = bounding_box(fine.lung[levels[index]], MARGIN)
        lung = np.ascontiguousarray(fine.lung[levels[index]][box])
        hu = (
            np.float32(fine.hu[levels[index]][box])
            if count % 4 == 0
            else fine.plane(levels[index], box)
        )
        truth, thickness = np.zeros(hu.shape, int), fine.sharpness.thickness_mm
        corner = np.add(fine.first[1:], [part.start for part in box])
        places = np.argwhere(lung[::8, ::8]) * 8 + corner
        if streak_hu(fine.coarse, fine.first[0] + levels[index], places).max(initial=0) > 25:
            continue
        add(hu, lung, truth, noisy=False, real=True)
        if count % 3:
            add(hu, lung, truth, noisy=True, real=True)
            continue
        if count % 6 == 0:
            add(evenly_lucent(hu, lung, random), lung, truth, noisy=random.random() < 0.3)
        if random.random() < 0.4:
            hu = otherwise_healthy(hu, lung, random)
        add(hu, lung, truth, noisy=random.random() < 0.7)
        hu, truth = planted(hu, lung, thickness, random)
        add(hu, lung, truth, noisy=random.random() < 0.4)
    return [np.concatenate(each) for each in zip(*rows, strict=True)]
