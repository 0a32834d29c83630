"""Stop asking: permissions that are requested again and again, and never refused."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.report.parts import MOST_OF_A_KIND, Finding, Section, named, table
from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.report.team.allow_rules import Offer, offer, written
from beliefwax.analytics.report.team.evidence import answers, calls, within
from beliefwax.schemas.wording import counted

_TOPIC = "stop-asking"
_ENOUGH = 10
_MOST_NAMED = 5
_FEWEST_ROWS = 8  # and as many more as it takes to show every rule
_ENOUGH_IF_SPREAD, _SPREAD = 5, 3  # requests, and the sessions that they come from
_AGENTS = {"codex": "Codex", "claude-code": "Claude Code", "otel": "Claude Code"}
_WHERE_TO_PASTE = {
    "Claude Code": "Merge it into the repository's .claude/settings.json.",
    "Codex": "Add it to the repository's .codex/rules/default.rules. Codex then runs the command "
    "outside its sandbox, with any further arguments.",
}
_DECISIONS = ("approved", "refused", "not_logged", "saved_rule")
_KEY = ("request", "agent", "repo")
_REACHED_A_PERSON = pl.col("decision") != "saved_rule"


def parts(survey: Survey) -> Iterator[Finding | Section]:
    requests = _requests(survey)
    groups = _counts(requests)
    members = requests.partition_by(_KEY, as_dict=True)
    refused = requests.filter(decision="refused").drop_nulls("command_line")
    offers = {key: _offer(members[key], refused) for key in groups.select(_KEY).iter_rows()}
    command = survey.command("query", "answers", "--kind", "permission")
    offered = [(key, each) for key, each in offers.items() if each.rules]
    for key, each in offered[:MOST_OF_A_KIND]:
        yield _finding(members[key], each, requests.filter(agent=key[1]).height, command)
    if others := offered[MOST_OF_A_KIND:]:
        names = ", ".join(named(request, 40) for (request, _, _), _ in others[:_MOST_NAMED])
        headline = f"Stop asking about {counted(len(others), 'more command')}"
        detail = f"The report's table of permission requests has their rules, led by {names}."
        yield Finding(_TOPIC, "good", headline, detail, command)
    if not offered:
        headline = "Stop asking: no allow rule to suggest"
        yield Finding(_TOPIC, "plain", headline, _why_none(groups, list(offers.values())), command)

    rules = [
        written(agent, each.rules) if each.rules else f"None: {each.obstacle}."
        for (_, agent, _), each in offers.items()
    ]
    panel = table(
        "Permission requests, the most often granted first",
        groups.with_columns(allow_rule=pl.Series(rules, dtype=pl.String)),
        *(*_KEY, "times", "sessions", *_DECISIONS, "allow_rule"),
        note="A request that matched a saved rule should not have reached a person. Claude Code's "
        "transcripts show only the refusals.",
        most=max([_FEWEST_ROWS, *(n for n, each in enumerate(offers.values(), 1) if each.rules)]),
    )
    yield Section(_TOPIC, "Stop asking", command, [panel])


def _requests(survey: Survey) -> pl.DataFrame:
    """Permission requests, each with the line that its call was to run."""
    ran = calls(survey).select("id", "source", "command_line", "outcome", "rule_saved")
    verdict = pl.col("verdict")
    decision = (
        pl.when((pl.col("outcome") == "rejected") | (verdict != "accepted"))
        .then(pl.lit("refused"))
        .when(verdict == "accepted")
        .then(pl.lit("approved"))
        .when("rule_saved")
        .then(pl.lit("saved_rule"))
        .otherwise(pl.lit("not_logged"))
    )
    return (
        answers(survey)
        .lazy()
        .filter(kind="permission")
        .join(ran, on="id", how="left")
        .select(
            "repo",
            "session",
            "command_line",
            agent=pl.col("source").replace_strict(_AGENTS, default="unknown"),
            request=pl.coalesce("command", "tool", pl.lit("(not given)")),
            decision=decision,
        )
        .sort("command_line")
        .collect()
    )


def _counts(requests: pl.DataFrame) -> pl.DataFrame:
    decisions = {name: (pl.col("decision") == name).sum() for name in _DECISIONS}
    granted = pl.col("times") - pl.col("refused")
    return (
        requests.group_by(_KEY)
        .agg(times=pl.len(), sessions=pl.col("session").n_unique(), **decisions)
        .sort(granted, "times", *_KEY, descending=[True, True, False, False, False])
    )


def _are_enough(requests: pl.DataFrame) -> bool:
    is_spread = requests["session"].n_unique() >= _SPREAD
    return requests.height >= (_ENOUGH_IF_SPREAD if is_spread else _ENOUGH)


def _offer(requests: pl.DataFrame, refused: pl.DataFrame) -> Offer:
    """For one agent's requests for one command in one repository."""
    agent, lines = requests["agent"][0], requests["command_line"].drop_nulls()
    if "refused" in requests["decision"]:
        return Offer(obstacle="someone refused it")
    if not _are_enough(requests.filter(_REACHED_A_PERSON)):
        return Offer(obstacle="too few requests reached a person")
    if lines.is_empty() or agent not in _WHERE_TO_PASTE:
        return Offer(obstacle="the log gives no shell command")
    found = offer(agent, Counter(lines), refused.filter(agent=agent)["command_line"])
    covered = _covered(requests, found)
    is_worthwhile = covered.filter(_REACHED_A_PERSON).height >= _ENOUGH_IF_SPREAD
    if found.rules and not (is_worthwhile and _are_enough(covered)):
        return Offer(obstacle="a safe rule would cover too few requests")
    return found


def _covered(requests: pl.DataFrame, offered: Offer) -> pl.DataFrame:
    return requests.filter(pl.col("command_line").is_in(list(offered.covered)))


def _finding(requests: pl.DataFrame, offered: Offer, total: int, command: str) -> Finding:
    row = _counts(requests).row(0, named=True)
    agent, covered = row["agent"], _covered(requests, offered)
    detail = (
        f"It was {row['times']:,} of {agent}'s {counted(total, 'permission request')}, "
        f"in {counted(row['sessions'], 'session')}{within(row['repo'])}. "
    )
    is_certain = row["approved"] == row["times"]
    detail += "People approved every one. " if is_certain else "The log shows no refusal. "
    detail += f"What follows allows {covered.height:,} of them"
    if saved := covered.filter(~_REACHED_A_PERSON).height:
        detail += f", though {saved:,} matched a rule that someone had already saved"
    return Finding(
        _TOPIC,
        "good",
        f"Stop asking about {named(row['request'], 40)}",
        f"{detail}. {_WHERE_TO_PASTE[agent]}",
        command,
        written(agent, offered.rules),
    )


def _why_none(groups: pl.DataFrame, offers: list[Offer]) -> str:
    if groups["times"].sum() == groups["refused"].sum():
        return "There is too little evidence: the logs show no permission that was granted."
    most = groups.row(0, named=True)
    return (
        f"A rule needs a harmless command that was asked for {_ENOUGH} times, or "
        f"{_ENOUGH_IF_SPREAD} times across {_SPREAD} sessions, and never refused. The one granted "
        f"most, {named(most['request'], 40)} ({counted(most['times'], 'request')}), gets none: "
        f"{offers[0].obstacle}."
    )
