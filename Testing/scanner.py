"""A CT scanner in the projection domain, and a diseased chest to put in it.

Dose, kernel, thickness and scatter act on the detector's counts, so nothing here has the shapes
that harmonization assumes. The beam is parallel and of one energy.

    scanner = Scanner(drawn_chest())        # or any image in HU; projects it once
    image = scanner.scan(mas=15, kernel="sharp", floor="soft")
"""

import numba
import numpy as np
from scipy import fft

from Testing.chests import array, image_of

WATER_PER_MM = 0.019
VIEWS, BIN_MM = 480, 0.5
PHOTONS_PER_MAS_MM = 700
"""In a central bin. It gives about 15 HU of noise at 200 mAs, 1.25 mm and the standard kernel."""
ELECTRONIC_NOISE = 3
KERNELS = {"soft": (0.62, 0), "standard": (0.8, 0.3), "sharp": (1.0, 2.2)}
"""The frequency in cycles/mm at which each filter ends, and how much it enhances edges."""
_ANGLES = np.linspace(0, np.pi, VIEWS, endpoint=False)
_DIRECTIONS = np.float32([np.cos(_ANGLES), np.sin(_ANGLES)]).T.copy()


class Scanner:
    """Holds the line integrals through each slice of a patient, whose pixels are square."""

    def __init__(self, patient):
        hu, (self.step_mm, _, self.slice_mm) = array(patient), patient.GetSpacing()
        self.size_mm = np.multiply(hu.shape[1:], self.step_mm)
        bins = fft.next_fast_len(int(np.hypot(*self.size_mm) / BIN_MM) + 16)
        self.paths = np.zeros((len(hu), VIEWS, bins), np.float32)
        for plane, paths in zip(hu, self.paths, strict=True):
            attenuation = np.float32(np.maximum(plane / 1000 + 1, 0) * WATER_PER_MM)
            _project(attenuation * (self.step_mm**2 / BIN_MM), self.step_mm / BIN_MM, paths)

    def scan(
        self, *, mas=200, kernel="standard", thickness_mm=1.25, pixel_mm=0.7, floor="hard",
        scatter=0.05, scatter_mm=10, seed=0,
    ):  # fmt: skip
        """Return a scan whose slices touch. `floor` is "hard", "soft" or "none".

        `scatter` is the share of the photons that land elsewhere, `scatter_mm` away on average.
        """
        random, merged = np.random.default_rng(seed), round(thickness_mm / self.slice_mm)
        bins = self.paths.shape[2]
        across = (np.arange(bins) - (bins - 1) / 2) * BIN_MM
        bow_tie = np.float32(np.exp(-2.5 * np.minimum((across / 200) ** 2, 1)))
        frequency = fft.rfftfreq(2 * bins, BIN_MM)
        spread = 1 - scatter + scatter / (1 + (2 * np.pi * scatter_mm * frequency) ** 2)
        # A soft floor is the mean of three reconstructions that were each cut off.
        copies = 3 if floor == "soft" else 1
        photons = PHOTONS_PER_MAS_MM * mas * merged * self.slice_mm / copies
        shape = tuple(np.rint(self.size_mm / pixel_mm).astype(int))
        hu = np.zeros((len(self.paths) // merged, *shape), np.float32)
        in_air = _filtered(bow_tie, spread)
        for index, plane in enumerate(hu):
            primary = np.exp(-self.paths[index * merged : (index + 1) * merged]).mean(axis=0)
            expected = photons * np.maximum(_filtered(primary * bow_tie, spread), 0)
            for _ in range(copies):
                noise = random.standard_normal(expected.shape, np.float32)
                counts = expected + noise * np.sqrt(expected + ELECTRONIC_NOISE**2)
                paths = np.log(photons * in_air / np.maximum(counts, 1))
                copy = np.zeros(shape, np.float32)
                _back_project(_filtered(paths, _ramp(bins, kernel)), pixel_mm / BIN_MM, copy)
                copy = copy * (np.pi / VIEWS * 1000 / WATER_PER_MM) - 1000
                plane += (copy if floor == "none" else np.maximum(copy, -1024)) / copies
        image = image_of(np.rint(hu).astype(np.int16), (pixel_mm, pixel_mm, merged * self.slice_mm))
        image.SetMetaData("0018|0050", str(merged * self.slice_mm))
        return image


def _filtered(rows, response):
    length = rows.shape[-1]
    spectrum = fft.rfft(rows, 2 * length) * np.float32(response)
    return np.ascontiguousarray(fft.irfft(spectrum)[..., :length], np.float32)


def _ramp(bins, kernel):
    """Sampled in space, since a ramp sampled in frequency shifts the whole image."""
    lags = np.minimum(np.arange(2 * bins), np.arange(2 * bins, 0, -1))
    taps = np.where(lags % 2, -1 / (np.pi * np.maximum(lags, 1)) ** 2, (lags == 0) / 4)
    end, boost = KERNELS[kernel]
    share = np.minimum(fft.rfftfreq(2 * bins, BIN_MM) / end, 1)
    window = np.cos(np.pi / 2 * share) ** 2 * (1 + boost * np.sin(np.pi / 2 * share) ** 2 * 2)
    return fft.rfft(taps).real / BIN_MM * window


@numba.njit(cache=True, fastmath=True)
def _project(plane, step, paths):
    rows, columns = plane.shape
    for view, (cos, sin) in enumerate(_DIRECTIONS):
        # Each pixel is a box as wide as its shadow, or the grid would show as stripes.
        half = 0.5 * step * max(abs(cos), abs(sin))
        slopes = np.zeros(paths.shape[1] + 1)
        for y in range(rows):
            first = paths.shape[1] / 2 - 0.5 + step * ((y - (rows - 1) / 2) * sin)
            first -= step * (columns - 1) / 2 * cos
            for x in range(columns):
                if plane[y, x] > 0:
                    for side in (-1, 1):
                        place = first + x * step * cos + side * half + 0.5
                        low = int(place)
                        slopes[low] -= side * plane[y, x] * (1 - (place - low))
                        slopes[low + 1] -= side * plane[y, x] * (place - low)
        paths[view] = np.cumsum(slopes)[:-1] / (2 * half)


@numba.njit(cache=True, fastmath=True)
def _back_project(paths, step, plane):
    rows, columns = plane.shape
    for view, (cos, sin) in enumerate(_DIRECTIONS):
        row, along = paths[view], np.float32(step * cos)
        for y in range(rows):
            first = (len(row) - 1) / 2 + step * (y - (rows - 1) / 2) * sin
            start = np.float32(first - along * (columns - 1) / 2)
            for x in range(columns):
                place = start + np.float32(x) * along
                low = np.uint32(place)
                plane[y, x] += row[low] + (place - np.float32(low)) * (row[low + 1] - row[low])


def drawn_chest(*, destroyed=0.05, fat_mm=12, height_mm=40, seed=0):
    """Return a slab above the carina, in voxels of 0.5 x 0.5 x 1.25 mm.

    Holes from 2 mm up take about the share `destroyed` of the lungs. Vessels and the parenchyma's
    texture have no typical size, as in a real lung. Only the body changes with `fat_mm`.
    """
    random, spacing = np.random.default_rng(seed), np.array([0.625, 0.5, 0.5])
    core = np.array([height_mm, 160, 280]) // spacing
    lung = np.float32(115 * np.exp(0.13 * _texture(core.astype(int), spacing, random)))
    volume = np.prod(core * spacing)
    radii = 1 / random.uniform(1 / 9**2, 1, int(-np.log(1 - destroyed) * volume / 67)) ** 0.5
    _add_tubes(lung, spacing, radii, 0, 12, random)
    radii = 0.2 / random.uniform(0.07**2.5, 1, int(volume / 140)) ** 0.4
    _add_tubes(lung, spacing, radii, 12, 1050, random)
    lung = lung.reshape(-1, 2, *lung.shape[1:]).mean(axis=1) - 1000

    margins = [round((reach + fat_mm) / 0.5) for reach in (42, 36)]
    lung = np.pad(lung, [(0, 0), *((margin, margin) for margin in margins)])
    z, y, x = np.ix_(
        *(
            (np.arange(n) - (n - 1) / 2) * s
            for n, s in zip(lung.shape, (1.25, 0.5, 0.5), strict=True)
        )
    )

    def within(row, column, height, width):
        inside = ((y - row) / height) ** 2 + ((x - column) / width) ** 2 < 1
        return np.broadcast_to(inside, lung.shape)

    hu = np.full(lung.shape, -1000, np.float32)
    hu[within(0, 0, 96 + fat_mm, 150 + fat_mm)] = -100
    hu[within(0, 0, 96, 150)] = 55
    ribs = np.sin(np.arctan2(y, x) * 9 + z / 4) > 0.6
    hu[within(0, 0, 90, 143) & ~within(0, 0, 85, 138) & ribs] = 600
    hu[within(-5, 0, 66, 36)] = -100
    lungs = (within(0, -76, 68, 52) | within(0, 76, 68, 52)) & ~within(30, 22, 18, 18)
    hu[lungs] = lung[lungs]
    for *place, value in (
        (-40, 0, 16, 17, 50), (30, 22, 13, 13, 50), (58, -2, 16, 17, 350), (-6, -2, 11.5, 11.5, 50),
        (-6, -2, 9.5, 9.5, -1000),
    ):  # fmt: skip
        hu[within(*place)] = value
    return image_of(hu, (0.5, 0.5, 1.25))


def _texture(shape, spacing, random):
    """Return a field of unit variance, with equal power in each octave from 1 to 40 mm."""
    axes = [fft.fftfreq(n, step) for n, step in zip(shape, spacing, strict=True)]
    z, y, x = np.ix_(*map(np.float32, (*axes[:2], fft.rfftfreq(shape[2], spacing[2]))))
    spectrum = fft.rfftn(random.standard_normal(shape, np.float32))
    field = fft.irfftn(spectrum * (z**2 + y**2 + x**2 + 1 / 40**2) ** -0.75, shape)
    return field / field.std()


def _add_tubes(volume, spacing, radii, length, value, random):
    """Add tubes that are `length` radii long, anywhere and in any direction."""
    starts = random.uniform(0, 1, (len(radii), 3)) * volume.shape * spacing
    courses = random.normal(size=starts.shape)
    courses *= (length * radii / np.linalg.norm(courses, axis=1))[:, None]
    _draw(volume, spacing, starts, courses, radii, value)


@numba.njit(cache=True)
def _draw(volume, spacing, starts, courses, radii, value):
    for start, course, radius in zip(starts, courses, radii):  # noqa: B905
        low = (np.minimum(start, start + course) - radius) / spacing
        high = (np.maximum(start, start + course) + radius) / spacing + 2
        for z in range(max(int(low[0]), 0), min(int(high[0]), volume.shape[0])):
            for y in range(max(int(low[1]), 0), min(int(high[1]), volume.shape[1])):
                for x in range(max(int(low[2]), 0), min(int(high[2]), volume.shape[2])):
                    a, b, c = z * spacing[0], y * spacing[1], x * spacing[2]
                    a, b, c = a - start[0], b - start[1], c - start[2]
                    along = a * course[0] + b * course[1] + c * course[2]
                    along /= course[0] ** 2 + course[1] ** 2 + course[2] ** 2 + 1e-9
                    along = min(max(along, 0.0), 1.0)
                    a, b, c = a - along * course[0], b - along * course[1], c - along * course[2]
                    inside = (radius - np.sqrt(a * a + b * b + c * c)) / 0.5 + 0.5
                    volume[z, y, x] += min(max(inside, 0.0), 1.0) * (value - volume[z, y, x])
