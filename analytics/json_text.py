"""Free-form values have no column type, so results hold them as JSON text."""

import polars as pl


def json_object(key: pl.Expr, value: pl.Expr) -> pl.Expr:
    """Aggregate keys, and values that are JSON already, into one object."""
    quoted = pl.struct(k=key).struct.json_encode().str.strip_prefix('{"k":').str.strip_suffix("}")
    members = pl.concat_str(quoted, value.cast(pl.String), separator=":").str.join(",")
    return pl.concat_str(pl.lit("{"), members, pl.lit("}"))
