"""A numeric column's median and clipping range, found from sums alone.

A first histogram gives orders of magnitude. Each further one divides the bin that holds the
median, evenly in the order of floating-point numbers, so any unit and any skew take few sums.
No site ever sends a smallest or a largest value.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rarefed_client.learning.preprocessing import NumericColumn
from rarefed_client.learning.stored import Stored
from rarefed_common.encoding import Floats

MIN_GROUP = 5
"""Nothing is computed from a column or a level with fewer training rows than this in all."""

_EXPONENTS = np.array([4, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128])
_MAGNITUDES = np.ldexp(1.0, np.concatenate([-_EXPONENTS[::-1], [0], _EXPONENTS]))
LARGEST = float(_MAGNITUDES[-1])
MAGNITUDE_BINS = 2 * len(_MAGNITUDES) + 1  # zero has the middle bin to itself
SEARCH_BINS = 64
_ZERO_BIN = len(_MAGNITUDES)
_OUTER_EDGES = np.concatenate([-_MAGNITUDES[::-1], [0], _MAGNITUDES])


class ColumnSearch(Stored):
    """What is known of one column so far. Its median lies in (after, until]."""

    after: float = 0
    until: float = 0
    floor: float = 0
    ceiling: float = 0
    fence: float = 0
    """Means and variances see no magnitude above this, so that one typo cannot set the scale."""
    whole: bool = False
    mean: float = 0
    deviation: float | None = None
    done: bool = True

    @property
    def guess(self) -> float:
        return _roundest(self.after, self.until)

    @property
    def edges(self) -> Floats:
        """Bin i is (edges[i-1], edges[i]]. The guess has a bin to itself, which settles ties."""
        first, last = _ordinal(self.after), _ordinal(self.until)
        parts = SEARCH_BINS - 4
        even = [first + (last - first) * part // parts for part in range(parts + 1)]
        guess = _ordinal(self.guess)
        return np.array([_number(ordinal) for ordinal in sorted([*even, guess - 1, guess])])


def magnitude_counts(values: Floats) -> NDArray[np.intp]:
    above_zero = np.searchsorted(_MAGNITUDES, np.abs(values)) + 1
    bins = _ZERO_BIN + np.sign(values).astype(np.intp) * above_zero
    return np.bincount(bins, minlength=MAGNITUDE_BINS)


def begin_search(counts: Floats, whole: bool) -> ColumnSearch:
    """From the summed `magnitude_counts`."""
    if counts.sum() < MIN_GROUP:
        return ColumnSearch()
    filled = np.flatnonzero(counts).tolist()
    after, until = _magnitude_bracket(_median_bin(counts))
    floor = math.nextafter(_magnitude_bracket(filled[0])[0], math.inf) + 0.0
    ceiling = _magnitude_bracket(filled[-1])[1]
    by_size = counts[_ZERO_BIN + 1 :] + counts[_ZERO_BIN - 1 :: -1]
    crowded = np.flatnonzero(np.cumsum(by_size[::-1])[::-1] >= MIN_GROUP)
    if not len(crowded):  # nearly all zeros: any sum over the column would give the rest away
        return _constant(after, until)
    fence = _MAGNITUDES[min(int(crowded.max()) + 1, len(_MAGNITUDES) - 1)]
    return ColumnSearch(
        after=after,
        until=until,
        floor=math.ceil(floor) if whole else floor,
        ceiling=math.floor(ceiling) if whole else ceiling,
        fence=max(fence, -after, until),
        whole=whole,
        done=False,
    )


def search_sums(search: ColumnSearch, values: Floats) -> tuple[NDArray[np.intp], list[float]]:
    """A site's histogram, and its first two moments about the guess in units of the fence."""
    counts = np.bincount(np.searchsorted(search.edges, values), minlength=SEARCH_BINS)
    offsets = (np.clip(values, -search.fence, search.fence) - search.guess) / search.fence
    return counts, [float(offsets.sum()), float(np.square(offsets).sum())]


def narrow(search: ColumnSearch, counts: Floats, moments: Floats) -> ColumnSearch:
    """From the summed `search_sums`."""
    rows = counts.sum()
    if rows < MIN_GROUP:
        return search.model_copy(update={"done": True})
    shift, square = moments / rows
    deviation = search.fence * math.sqrt(max(0.0, square - shift**2))
    # The median leaves the bracket only if sites came or went since the last sum.
    middle = min(max(_median_bin(counts), 1), SEARCH_BINS - 2)
    after, until = search.edges[middle - 1 : middle + 1].tolist()
    exact = math.nextafter(after, math.inf) >= until
    if exact and rows - counts[middle] < MIN_GROUP:  # as for zeros, at another value
        return _constant(after, until)
    tolerance = deviation * (0.02 if counts[middle] <= max(3, rows / 500) else 1e-6)
    found = {
        "after": after,
        "until": until,
        "mean": search.guess + search.fence * float(shift),
        "deviation": deviation,
        "done": exact or until - after <= tolerance,
    }
    return search.model_copy(update=found)


def finish_search(search: ColumnSearch, name: str, clip_z: float) -> NumericColumn:
    low, high = search.floor, search.ceiling
    if search.deviation is not None:
        low = max(low, search.mean - clip_z * search.deviation)
        high = min(high, search.mean + clip_z * search.deviation)
    if search.whole:  # rounding outwards keeps a rare flag's 1, however far it is from the mean
        low, high = math.floor(low), math.ceil(high)
    median = search.guess
    low, high = min(low, median), max(high, median)
    flag = search.whole and high - low == 1
    return NumericColumn(name=name, median=median, low=low, high=high, flag=flag)


def present_values(numeric: Floats, rows: NDArray[np.intp], columns: list[int]) -> Iterator[Floats]:
    for column in columns:
        values = numeric[rows, column]
        yield values[~np.isnan(values)]


def _constant(after: float, until: float) -> ColumnSearch:
    median = _roundest(after, until)
    return ColumnSearch(after=after, until=until, floor=median, ceiling=median)


def _median_bin(counts: Floats) -> int:
    return int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))


def _magnitude_bracket(bin: int) -> tuple[float, float]:
    """Bins include their edge away from zero. This gives one as (after, until]."""
    if bin > _ZERO_BIN:
        return float(_OUTER_EDGES[bin - 1]), float(_OUTER_EDGES[bin])
    until = math.nextafter(_OUTER_EDGES[bin + 1], -math.inf) if bin < _ZERO_BIN else 0.0
    return math.nextafter(_OUTER_EDGES[bin], -math.inf), until


def _roundest(after: float, until: float) -> float:
    """The number in (after, until] with the fewest digits: data has its ties at such numbers."""
    rounded = (float(f"{(after + until) / 2:.{digits}e}") for digits in range(17))
    return next((number for number in rounded if after < number <= until), until) + 0.0


def _ordinal(number: float) -> int:
    """The number's place among all floating-point numbers."""
    place = int(np.float64(abs(number)).view(np.int64))
    return -place if number < 0 else place


def _number(ordinal: int) -> float:
    return math.copysign(np.int64(abs(ordinal)).view(np.float64), ordinal)
