"""The narrowest allow rules for shell lines that people approved, in each agent's own syntax.

Claude Code matches `Bash(go test ./...)` exactly, and `Bash(go test *)` as a prefix. Codex has
prefixes only. Both split a line at its operators and match each command by itself.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from beliefwax.analytics.report.team.harmless import Harmless, harmless, is_filter
from beliefwax.analytics.report.team.shell import Words, parse, unquoted

Agent = Literal["Claude Code", "Codex"]

_FEWEST_USES = 3
_MOST_VARIANTS = 3  # with more, one prefix stands for them
# Rule syntax, and what the importers put in place of home folders and secrets.
_UNFIT = re.compile(r"[*()\\~]|REDACTED", re.IGNORECASE)


class Rule(NamedTuple):
    words: Words
    is_prefix: bool


class Offer(NamedTuple):
    rules: Sequence[Rule] = ()
    covered: Sequence[str] = ()
    """The lines that they allow."""
    obstacle: str = ""
    """Why there is no rule."""


def offer(agent: Agent, approved: Counter[str], refused: Iterable[str] = ()) -> Offer:
    """Rules for lines that were approved so many times each, unless a refused line is akin."""
    lines = {line: _commands(agent, line) for line in approved}
    uses: Counter[Harmless] = Counter()
    for line, commands in lines.items():
        uses.update(dict.fromkeys(commands, approved[line]))
    if not uses:
        return Offer(obstacle="not known to be harmless")
    refusals = "\n".join(" ".join(line.split()) for line in refused)
    families: dict[Words, Counter[Harmless]] = defaultdict(Counter)
    for command, count in uses.most_common():
        if command.name not in refusals:
            families[command.head][command] = count
    if not families:
        return Offer(obstacle="someone refused it")
    if agent == "Codex" and not any(command.is_open for command in uses):
        return Offer(obstacle="a prefix would allow harmful arguments")
    scripts = filter(None, map(parse, approved))
    doubtful = [words for script in scripts for words in script.commands if not harmless(words)]
    rules = [rule for family in families.values() for rule in _rules(agent, family, doubtful)]
    needed = {line: _allowing(rules, commands) for line, commands in lines.items()}
    useful = {rule for each in needed.values() for rule in each}
    if not useful:
        return Offer(obstacle="no wording of it recurs that a rule can hold")
    covered = [line for line in lines if needed[line]]
    return Offer([rule for rule in rules if rule in useful], covered)


def written(agent: Agent, rules: Sequence[Rule]) -> str:
    """The rules as they go into the agent's file."""
    if agent == "Codex":
        patterns = (json.dumps(unquoted(rule.words)) for rule in rules)
        return "\n".join(f'prefix_rule(pattern={each}, decision="allow")' for each in patterns)
    entries = [f"Bash({' '.join(rule.words)}{' *' * rule.is_prefix})" for rule in rules]
    return json.dumps({"permissions": {"allow": entries}})


def _commands(agent: Agent, line: str) -> list[Harmless]:
    """What needs a rule for the line to run unasked; nothing, if any part of it may do harm."""
    script = parse(line)
    if script is None:
        return []
    commands = script.commands
    if agent == "Claude Code":
        commands = [words for words in commands if not is_filter(words)]
    elif script.redirects or any("=" in words[0] for words in commands):
        return []  # Codex does not split such a line, so no rule for a part would match
    known = [command for command in map(harmless, commands) if command]
    return known if len(known) == len(commands) else []


def _rules(agent: Agent, family: Counter[Harmless], doubtful: list[Words]) -> list[Rule]:
    """For commands with one head: the words that they all start with, or each one that recurs."""

    def is_fit(rule: Rule) -> bool:
        is_too_wide = rule.is_prefix and not next(iter(family)).is_open
        admits_doubtful = any(_matches(rule, words) for words in doubtful)
        return not (is_too_wide or admits_doubtful or any(map(_UNFIT.search, rule.words)))

    columns = zip(*(command.words for command in family), strict=False)
    shared = takewhile(lambda column: len(set(column)) == 1, columns)
    prefix = Rule(tuple(column[0] for column in shared), is_prefix=True)
    if len(family) > _MOST_VARIANTS and is_fit(prefix):
        return [prefix]
    recurring = (command for command, count in family.items() if count >= _FEWEST_USES)
    return list(filter(is_fit, (Rule(each.words, agent == "Codex") for each in recurring)))


def _allowing(rules: list[Rule], commands: list[Harmless]) -> list[Rule]:
    """The widest rule that matches each command, if every command has one."""
    found = [
        min((rule for rule in rules if _matches(rule, command.words)), default=None)
        for command in commands
    ]
    return [] if None in found else [rule for rule in found if rule]


def _matches(rule: Rule, words: Words) -> bool:
    return rule.words == (words[: len(rule.words)] if rule.is_prefix else words)
