"""The line of a tool's output that says what went wrong, and when two such lines are alike."""

import polars as pl

_WIDTH = 200
_COLOUR = r"\x1b\[[0-9;]*[A-Za-z]"
_SURROUNDINGS = (
    r"(?i)command not found|no such file|does not exist|not permitted|permission denied"
    r"|(unknown|unrecognized|invalid|illegal) (flag|option|argument|command)|no module named"
    r"|could not resolve|read-only file system"
)
_BY_RANK = (
    _SURROUNDINGS,
    r"^\s*(--- FAIL|FAILED |panic:|fatal:|\w+Error:|error(\[\w+\])?:)|\.\w+:\d+:\d+: ",
    r"(?i)\b(error|failed|fail|cannot|unable|not found|conflict)\b",
    r"\w",
)
_VARYING = (
    (r"[^\s'\"`]*/[^\s'\"`:]*|[\w.-]+\.\w+:\d+(:\d+)?", "PATH"),
    (r"\b[0-9a-f]{7,}\b|\d+(\.\d+)?", "N"),
)


def telling_line(output: pl.Expr, is_shell: pl.Expr) -> pl.Expr:
    """A tool's own error comes first, but a command's may stand anywhere in what it printed."""
    plain = output.str.replace_all(_COLOUR, "")
    lines = [plain.str.extract(rf"(?m)^.*(?:{pattern}).*$", 0) for pattern in _BY_RANK]
    line = pl.when(is_shell).then(pl.coalesce(lines)).otherwise(lines[-1])
    return line.str.strip_chars().str.slice(0, _WIDTH)


def signature(line: pl.Expr) -> pl.Expr:
    """The line without the paths, numbers and hashes that differ from one time to the next."""
    for pattern, name in _VARYING:
        line = line.str.replace_all(pattern, name)
    return line
