"""The interval of a share."""

import polars as pl

_Z_95 = 1.959964


def wilson(hits: pl.Expr, trials: pl.Expr, z: float = _Z_95) -> tuple[pl.Expr, pl.Expr]:
    """Wilson's interval for a share, which holds near 0 and 1 and for few trials."""
    centre = (hits + z * z / 2) / (trials + z * z)
    reach = z * (hits * (trials - hits) / trials + z * z / 4).sqrt() / (trials + z * z)
    return (centre - reach).clip(0, 1).fill_nan(None), (centre + reach).clip(0, 1).fill_nan(None)
