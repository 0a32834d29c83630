"""Free-form values have no column type, so results hold them as JSON text."""

import polars as pl

_SHAPES = {
    ("string", "str", "text"): r'^[-\d]|^".*\S.*"$',
    ("number", "float", "double", "decimal"): r'^[-\d]|^" *[-+]?(\d+\.?\d*|\.\d+) *"$',
    ("integer", "int"): r'^"?-?\d+(\.0+)?"?$',
    ("boolean", "bool"): r'(?i)^"?(true|false|yes|no)"?$',
    # People write dates in too many ways to parse, but each has a digit.
    ("date", "datetime", "time", "timestamp"): r'^\d|^".*\d',
    ("array", "list"): r"^\[",
    ("object", "map", "dict"): r"^\{",
}
"""What the JSON of each type looks like. As in events, a number may be text, and text a number."""


def json_object(key: pl.Expr, value: pl.Expr) -> pl.Expr:
    """Aggregate keys, and values that are JSON already, into one object."""
    quoted = pl.struct(k=key).struct.json_encode().str.strip_prefix('{"k":').str.strip_suffix("}")
    members = pl.concat_str(quoted, value.cast(pl.String), separator=":").str.join(",")
    return pl.concat_str(pl.lit("{"), members, pl.lit("}"))


def json_array(value: pl.Expr) -> pl.Expr:
    """Aggregate values that are JSON already into one array."""
    return pl.concat_str(pl.lit("["), value.str.join(","), pl.lit("]"))


def fits_type(value: pl.Expr, type_name: pl.Expr) -> pl.Expr:
    """Whether there is a value, and of the named type. A type of any other name takes all."""
    fits, name = value.is_not_null(), type_name.str.strip_chars().str.to_lowercase()
    for names, shape in _SHAPES.items():
        fits &= ~name.is_in(names) | value.str.contains(shape)
    return fits
