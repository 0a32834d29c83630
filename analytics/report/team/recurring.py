"""Failures with one cause that recur across the sessions of a repository."""

import polars as pl

from beliefwax.analytics.results.tool_errors import signature

FEWEST_SESSIONS = 3

_ERROR, _IS_SHELL = pl.col("error"), pl.col("command").is_not_null()
_NAME = r"[\w.@+-][\w.@+/-]*"  # relative, and with nothing that could be markup
_MISSING = r"(?i)does not exist|no such file"
_PROBE = r"^(ls|stat|rm):"  # to these, that a file is missing is an answer
_READ = rf"^(?:cat|sed|head|tail|nl|wc)(?: [^|;&>]*)? (?:\./)?({_NAME})$"
_SEARCHES = ["Grep", "Glob"]  # some versions succeed on a path that is not there
# Failing tests, conflicts and compilers' errors are the work itself. A linter's rule is a habit.
_THE_WORK = r"^\W*FAIL|(?i:^exit |task failed|merge|conflict|could not apply)"
_POSITION = r"^.*?\.\w+:\d+(:\d+)?: "
_LINT_RULE = r"(\([a-z]+\)$|\[[a-z-]+\]$|^[A-Z]+\d+ )"
_ABSOLUTE_FOLDER = r"""(^|[\s'"])~?/[^\s'"]*/"""  # of one machine, or one run
_SAYS_SOMETHING = (
    r"(?i)error|fail|fatal|panic|cannot|could not|unable|unknown|unrecognized|invalid|denied"
    r"|\b(no|not)\b|timed out|refused"
)


def recurring(calls: pl.LazyFrame) -> pl.DataFrame:
    """One row per cause: `path` or `program`, which is missing, or any other `error`.

    `subject` is that path or program, or else the command or tool that fails. `instead` is what
    to use in its place, where the logs show it.
    """
    failures = calls.drop_nulls("error").with_columns(path=_path(), program=_program()).collect()
    worked = calls.filter(pl.col("outcome") == "ok", ~pl.col("tool").is_in(_SEARCHES))
    read = pl.coalesce("file", pl.col("command_line").str.extract(_READ))
    run = pl.col("command").str.extract(r"^(\S+)")
    causes = [
        _missing(failures, "path", worked.with_columns(used=read)),
        _missing(failures, "program", worked.with_columns(used=run)),
        _other(failures.filter(pl.col("path").is_null(), pl.col("program").is_null())),
    ]
    return pl.concat(causes, how="diagonal").sort(
        pl.col("cause") == "error", -pl.col("sessions"), "subject", "repo", "error"
    )


def _path() -> pl.Expr:
    in_output = pl.coalesce(
        _ERROR.str.extract(rf"(?:^| )['`]?({_NAME})'?: No such file"),
        _ERROR.str.extract(rf"(?i)no such file or directory: '?({_NAME})'?$"),
    )
    has_moved = pl.col("command_line").str.contains(r"\bcd ").fill_null(False)
    return (
        pl.when(_IS_SHELL & ~has_moved & ~_ERROR.str.contains(_PROBE))
        .then(in_output.str.strip_prefix("./"))
        .when(~_IS_SHELL & _ERROR.str.contains(_MISSING) & ~_ERROR.str.contains("spawn"))
        .then(pl.col("file").str.extract(f"^({_NAME})$"))
        .replace(".", None)
    )


def _program() -> pl.Expr:
    return pl.coalesce(
        _ERROR.str.extract(rf"command not found: ({_NAME})$"),
        _ERROR.str.extract(rf"(?:^| )({_NAME}): command not found$"),
    )


def _totals(failures: pl.DataFrame, *key: str) -> pl.DataFrame:
    return (
        failures.group_by("repo", "subject", *key)
        .agg(
            sessions=pl.col("session").n_unique().cast(pl.Int64),
            failures=pl.len(),
            first=pl.col("time").min(),
            last=pl.col("time").max(),
            error=_ERROR.mode().min(),
            sources=pl.col("source").unique(),
        )
        .filter(pl.col("sessions") >= FEWEST_SESSIONS)
    )


def _missing(failures: pl.DataFrame, cause: str, worked: pl.LazyFrame) -> pl.DataFrame:
    """What has worked since it first failed is there after all, if only on some branches."""
    failures = failures.with_columns(subject=cause).drop_nulls("subject")
    used = worked.select("repo", "session", "used", used_at="time").drop_nulls("used")
    key, totals = ["repo", "subject"], _totals(failures)
    is_it_or_in_it = (pl.col("used") + "/").str.starts_with(pl.col("subject") + "/")
    present = (
        used.group_by("repo", "used")
        .agg(pl.col("used_at").max())
        .join(totals.lazy().select(*key, "first"), "repo", nulls_equal=True)
        .filter(is_it_or_in_it, pl.col("used_at") >= pl.col("first"))
        .collect()
    )
    missing = totals.join(present, key, how="anti", nulls_equal=True)
    failures = failures.join(missing, key, how="semi", nulls_equal=True)
    nearby = used.join(failures.lazy(), "session", how="semi").collect()
    instead = _instead(failures, nearby, cause)
    return missing.join(instead, key, how="left", nulls_equal=True).with_columns(
        cause=pl.lit(cause)
    )


def _instead(failures: pl.DataFrame, used: pl.DataFrame, cause: str) -> pl.DataFrame:
    """The tool's own suggestion, or the neighbour that most sessions turned to next."""
    subject, folder = pl.col("subject"), r"[^/]*$"
    hint = subject.str.replace(folder, "") + _ERROR.str.extract(r"Did you mean ([\w.@+-]+)\?")
    is_near = (
        subject.str.replace(folder, "") == pl.col("used").str.replace(folder, "")
        if cause == "path"
        else pl.col("used").str.starts_with(subject)
    )
    following = (
        failures.group_by("repo", "subject", "session")
        .agg(pl.col("time").min())
        .with_columns(sessions=pl.len().over("repo", "subject"))
        .join(used.drop("repo"), "session")
        .filter(
            is_near, pl.col("used_at") > pl.col("time"), pl.col("used").str.contains(f"^{_NAME}$")
        )
        .group_by("repo", "subject", "session", "sessions")
        .agg(instead=pl.col("used").sort_by("used_at", "used").first())
        .filter(2 * pl.len().over("repo", "subject", "instead") > pl.col("sessions"))
    )
    hinted = failures.select("repo", "subject", instead=hint).drop_nulls("instead").sort("instead")
    return pl.concat([hinted, following.select(hinted.columns)]).unique(
        ["repo", "subject"], keep="first"
    )


def _other(failures: pl.DataFrame) -> pl.DataFrame:
    """An error that mostly comes from one command or tool. A slip in editing is no lesson."""
    is_in_code, message = _ERROR.str.contains(_POSITION), _ERROR.str.replace(_POSITION, "")
    rule = message.str.extract(_LINT_RULE).replace("(typecheck)", None)
    is_telling = _ERROR.str.contains(_SAYS_SOMETHING) & ~_ERROR.str.contains(
        f"{_THE_WORK}|{_MISSING}"
    )
    sorted_out = failures.filter(_IS_SHELL | pl.col("file").is_null()).with_columns(
        subject=pl.coalesce("command", "tool"),
        sort=pl.when(is_in_code).then(rule).when(is_telling).then(signature(_ERROR)),
        error=message.str.replace_all(_ABSOLUTE_FOLDER, "${1}…/"),
    )
    is_its_own = 2 * pl.len().over("repo", "sort", "subject") > pl.len().over("repo", "sort")
    own = sorted_out.drop_nulls("sort").filter(is_its_own)
    return _totals(own, "sort").drop("sort").with_columns(cause=pl.lit("error"))
