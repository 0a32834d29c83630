"""Where the mean of a series changes, by binary segmentation.

A series is a row of blocks, each with a sum and a count. A change is a step, or a spell with two
ends, and it must pass two tests:

1. Blocks in random order would hardly give it.
2. It stands out from the ups and downs between fiftieths of the series, as a plain t-test on a
   year's weekly means would ask. Trouble that comes in short bouts passes only the first test.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from beliefwax.analytics.results import student
from beliefwax.schemas.arrays import Floats, Indices

FEWEST_BLOCKS = 16
_PERIODS = 50
_SPELL_ENDS = 100  # where a spell may begin and end, before its edges are placed exactly
_TINY = 1e-18  # a variance below this is rounding


class Series(NamedTuple):
    sums: Floats
    counts: Floats

    def levels(self, edges: Sequence[int]) -> Floats:
        """The mean from each edge to the next. The edges run from 0 to the length."""
        return np.add.reduceat(self.sums, edges[:-1]) / np.add.reduceat(self.counts, edges[:-1])

    def residuals(self, edges: Sequence[int]) -> Floats:
        return self.sums - self.counts * np.repeat(self.levels(edges), np.diff(edges))

    def part(self, start: int, end: int) -> "Series":
        return Series(self.sums[start:end], self.counts[start:end])


class Change(NamedTuple):
    edge: int
    """The first block after it."""
    before: float
    after: float
    p_value: float
    given: int | None
    """The given edge that it stands for, if any."""


def changes(
    series: Series, least: float, level: float, searches: int = 1, given: Mapping[int, float] = {}
) -> list[Change]:
    """The changes of more than `least` whose p-value is at most `level`.

    A p-value allows for the search of this series, and of so many in all. Other evidence may have
    `given` some edges, each with the change to expect. Those need no search, only a test.
    """
    kept = _prune(series, dict.fromkeys(given, 1.0), least, level, given)
    p_values = {change.edge: 1.0 for change in kept}
    fixed = set(p_values)
    while True:
        edges = [0, *sorted(p_values), len(series.sums)]
        p_value, cuts = min(_best_cuts(series, edges, at) for at in range(len(edges) - 1))
        if p_value * searches > level:
            return _prune(series, p_values, least, level, given)
        p_values |= dict.fromkeys(cuts, p_value * searches)
        edges = sorted([*edges, *cuts])
        for at in range(1, len(edges) - 1):  # a cut made early may have been a compromise
            if (old := edges[at]) not in fixed:
                part = series.part(edges[at - 1], edges[at + 1])
                edges[at] = edges[at - 1] + _oddest(part, *_steps(len(part.sums)))[0]
                p_values[edges[at]] = p_values.pop(old)


def _prune(
    series: Series,
    p_values: Mapping[int, float],
    least: float,
    level: float,
    given: Mapping[int, float],
) -> list[Change]:
    """Drop the edges that do not hold, the smallest first, since that changes their neighbours."""
    edges = [0, *sorted(p_values), len(series.sums)]
    while True:
        levels, found, weak = series.levels(edges).tolist(), [], []
        for at, edge in enumerate(edges[1:-1], 1):
            first, last = edges[at - 1], edges[at + 1]
            change = levels[at] - levels[at - 1]
            by_chance, by_bouts = _tests(series, edges, first, edge, last, last)
            # A clear spell does not vouch for its ends: a few lucky last blocks are no recovery.
            p_value = max(p_values[edge], by_chance * _step_tries(last - first))
            # A change of the other sign, or several times the size, has a cause of its own.
            near = (each for each in given if abs(each - edge) * _PERIODS <= edges[-1])
            match = next((each for each in near if 0 < change / given[each] < 3), None)
            if match is not None:
                p_value = min(p_value, max(by_chance, by_bouts))
            found.append(Change(edge, levels[at - 1], levels[at], p_value, match))
            if abs(change) <= least or p_value > level:
                weak.append((abs(change), edge))
        if not weak:
            return found
        edges.remove(min(weak)[1])


def _best_cuts(series: Series, edges: list[int], at: int) -> tuple[float, tuple[int, ...]]:
    """The likeliest step or spell between an edge and the next: its p-value, and its ends."""
    first, last = edges[at : at + 2]
    part, size = series.part(first, last), last - first
    if size < FEWEST_BLOCKS:
        return 1.0, ()
    periods = size * min(1, _PERIODS / len(series.sums))
    candidates = []
    for stretches, tries in ((_steps, _step_tries), (_spells, _spell_tries)):
        start, end = (first + each for each in _oddest(part, *stretches(size)))
        cuts = (start,) if end == last else (start, end)
        by_chance, by_bouts = _tests(series, sorted({*edges, *cuts}), first, start, end, last)
        candidates.append((max(by_chance * tries(size), by_bouts * tries(periods)), cuts))
    return min(candidates, key=lambda candidate: candidate[0])


def _tests(
    series: Series, edges: list[int], first: int, start: int, end: int, last: int
) -> tuple[float, float]:
    """Both p-values for the blocks `start` to `end`, against the others from `first` to `last`."""
    part, stretch = series.part(first, last), slice(start - first, end - first)
    gap, inside = part.residuals([0, last - first])[stretch].sum(), part.counts[stretch].sum()
    periods = min(_PERIODS, len(series.sums))
    strays = np.add.reduceat(series.residuals(edges), np.arange(periods) * edges[-1] // periods)
    squares = strays @ strays + max(0.0, strays[1:] @ strays[:-1])  # Newey-West: bouts span two
    freedom = max(1, periods - len(edges) + 1)
    variance = squares / series.counts.sum() * periods / freedom
    t = gap / sqrt(variance * inside * (1 - inside / part.counts.sum()) + _TINY)
    return erfc(_z(part, stretch.start, stretch.stop) / sqrt(2)), student.p_value(t, freedom)


def _steps(size: int) -> tuple[Indices, Indices]:
    return np.arange(1, size), np.full(size - 1, size)


@cache
def _spells(size: int) -> tuple[Indices, Indices]:
    ends = np.arange(1, size, 1 + size // _SPELL_ENDS)
    first, last = np.triu_indices(len(ends), 1)
    return ends[first], ends[last]


def _step_tries(size: float) -> float:
    """Stretches overlap, so they count as fewer separate tries than there are."""
    return 1 + min(size / 2, 60)


def _spell_tries(size: float) -> float:
    return 1 + min(size**2 / 6, 2000)


def _oddest(series: Series, starts: Indices, ends: Indices) -> tuple[int, int]:
    """Of these stretches, the one whose mean differs most clearly from that of the rest."""
    gaps = np.concatenate(([0], series.residuals([0, len(series.sums)]).cumsum()))
    counts = np.concatenate(([0], series.counts.cumsum()))
    inside = counts[ends] - counts[starts]
    best = ((gaps[ends] - gaps[starts]) ** 2 / (inside * (counts[-1] - inside))).argmax()
    return int(starts[best]), int(ends[best])


def _z(series: Series, start: int, end: int) -> float:
    """How many standard errors a stretch lies from the rest.

    With rare and heavy events, a stretch's own variance is too low where it has none of them, and
    the pooled one too low where it has a few. The larger of the two is safe on both sides.
    """
    residuals = series.residuals([0, len(series.sums)])
    share = series.counts[start:end].sum() / series.counts.sum()
    total, inside = residuals @ residuals, residuals[start:end] @ residuals[start:end]
    pooled = share * (1 - share) * total
    own = (1 - share) ** 2 * inside + share**2 * (total - inside)
    return abs(float(residuals[start:end].sum())) / sqrt(max(pooled, own) + _TINY)
