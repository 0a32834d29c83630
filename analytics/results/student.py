"""Student's t, by Wallace's approximation. With one or two degrees of freedom it errs wide."""

from math import erfc, log1p, sqrt
from statistics import NormalDist

import polars as pl


def critical(chance: float, freedom: pl.Expr) -> pl.Expr:
    """The value that |t| passes with this chance."""
    z = -NormalDist().inv_cdf(chance / 2) * (8 * freedom + 3) / (8 * freedom + 1)
    return (freedom * ((z**2 / freedom).exp() - 1)).sqrt()


def p_value(t: float, freedom: float) -> float:
    """The chance that |t| is this large or larger."""
    z = (8 * freedom + 1) / (8 * freedom + 3) * sqrt(freedom * log1p(t * t / freedom))
    return erfc(z / sqrt(2))
