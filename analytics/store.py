"""The way into a store, for Python and the command line alike."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from beliefwax.analytics.catalog import RESULTS, caveats, named
from beliefwax.analytics.diff import changed_rules, compare
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.misspelling import Engine, misspelt
from beliefwax.analytics.pruned import heeding_the_cut, warn_of_gap
from beliefwax.analytics.query import Query, brief, unknown
from beliefwax.analytics.results.explain import EXPLAIN
from beliefwax.analytics.warnings import log
from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.folder import Manifest, StoreFolder
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules, Table, read_table, rules_from
from beliefwax.schemas.wording import shortened


class Store:
    """Reads a store, even while a flow writes to it. Each call sees what is published by then.

    `rules` names a rules file whose `[query]` section is laid over the store's own. Its other
    rules act when events are applied, so any that differ from the store's get a warning.
    """

    def __init__(self, path: Path | str = "out", *, rules: Path | str | None = None) -> None:
        self._folder = StoreFolder(Path(path))
        self._rules_file = None if rules is None else Path(rules)
        self._rules = {} if rules is None else read_table(Path(rules))

    def query(self, name: str, **options: Any) -> pl.DataFrame:
        """A named result. Options are the command line's: `agent="a"`, `as_of_tick=100`.

        A filter that names nothing in the store logs a warning with the nearest names.
        """
        result = named(name)
        query = result.ask(options)
        weights = {key: options[key] for key in ("alpha", "beta") if options.get(key) is not None}
        # The streaming engine is slower to start, and takes turns with the large queries.
        engine: Engine = "in-memory" if result.is_quick(options) else "auto"
        with open_ledgers(self, weights) as ledgers:
            answer = result.job(ledgers, query).collect(engine=engine)
            for message in (*misspelt(result, ledgers, query, answer, engine), *caveats(answer)):
                log.warning("%s", message)
        return answer

    def beliefs(self, **options: Any) -> pl.DataFrame:
        return self.query("beliefs", **options)

    def places(self, **options: Any) -> pl.DataFrame:
        return self.query("places", **options)

    def ranking(self, **options: Any) -> pl.DataFrame:
        return self.query("ranking", **options)

    def team_yield(self, **options: Any) -> pl.DataFrame:
        """The result `yield`, whose name Python keeps for itself."""
        return self.query("yield", **options)

    def epistemics(self, **options: Any) -> pl.DataFrame:
        return self.query("epistemics", **options)

    def transitions(self, **options: Any) -> pl.DataFrame:
        return self.query("transitions", **options)

    def memories(self, **options: Any) -> pl.DataFrame:
        return self.query("memories", **options)

    def competence(self, **options: Any) -> pl.DataFrame:
        return self.query("competence", **options)

    def health(self, **options: Any) -> pl.DataFrame:
        return self.query("health", **options)

    def freshness(self, **options: Any) -> pl.DataFrame:
        return self.query("freshness", **options)

    def self(self, **options: Any) -> pl.DataFrame:
        return self.query("self", **options)

    def dead_letters(self, **options: Any) -> pl.DataFrame:
        return self.query("dead-letters", **options)

    def status(self, **options: Any) -> pl.DataFrame:
        return self.query("status", **options)

    def explain(self, agent: str | int, place: str | int, **options: Any) -> pl.DataFrame:
        """The episodes behind a belief, the largest first. Each score's column sums to the score.

        What is left of a place's initial values, if it has any, is a row with no `episode_id`.
        Pruned episodes are one row, `(pruned)`, and then the column `episodes` counts each row's.
        `words` holds an episode's `details.summary` and `details.error`, where events are kept.
        Options: `by="tag"` or `by="channel"` for totals, `as_of` and `as_of_tick`.
        """
        query = EXPLAIN.ask(options | {"agent": str(agent), "place": str(place)})
        with open_ledgers(self) as ledgers:
            return heeding_the_cut(EXPLAIN).job(ledgers, query).collect()

    def diff(self, other: "Store", *results: str) -> pl.DataFrame:
        """One row per number that is different in `other`; per result, the largest change first."""
        with open_ledgers(self) as before, open_ledgers(other) as after:
            return compare(before, after, results)

    def report(self, path: Path | str | None = None) -> Path:
        """Write one HTML page that opens offline; by default, `report.html` in the store."""
        from beliefwax.analytics.report import Survey, write_page  # slow to import

        page = self._folder.path / "report.html" if path is None else Path(path)
        with open_ledgers(self) as ledgers:
            write_page(Survey(ledgers, self._rules_file), page)
        return page

    def ledger(self, name: str) -> pl.DataFrame:
        """Every published row of a ledger."""
        with open_ledgers(self) as ledgers:
            return ledgers.scan(_known(name, ledgers)).collect()

    def scan(self, ledger: str) -> pl.LazyFrame:
        """A ledger, lazily. Each `collect` reads what is published by then, so the frame stays
        valid while the store grows or is pruned.
        """

        def read(
            columns: list[str] | None, where: pl.Expr | None, most: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            with open_ledgers(self) as ledgers:
                for part in ledgers.parts(ledger):
                    if most is not None:
                        part = part.head(most)
                        most -= part.select(pl.len()).collect().item()
                    rows = part if where is None else part.filter(where)
                    yield from rows.select(columns or pl.all()).collect_batches()
                    if most == 0:
                        return

        with open_ledgers(self) as ledgers:
            schema = ledgers.empty(_known(ledger, ledgers)).collect_schema()
        return register_io_source(read, schema=schema)

    def sql(self, statement: str) -> pl.DataFrame:
        """Polars SQL over every ledger and result.

        A `-` in a result's name may be written `_`, but `dead_letters` is the ledger.
        """
        words = set(re.findall(r"[\w-]+", statement))
        with open_ledgers(self) as ledgers:
            tables = {
                spelling: result.job(ledgers, Query())
                for name, result in RESULTS.items()
                for spelling in words & {name, name.replace("-", "_")}
            }
            for name in words & ledgers.declared.keys():
                tables[name] = ledgers.scan(name)
                warn_of_gap(ledgers, name, name)
            try:
                return pl.SQLContext(tables).execute(statement, eager=True)
            except pl.exceptions.PolarsError as error:
                message = str(error).partition("\n")[0]
                if missing := re.search(r"relation '(.*)' was not found", message):
                    raise unknown("table", missing[1], [*RESULTS, *ledgers.declared]) from None
                raise BeliefwaxError(f"SQL: {shortened(message, 400)}") from None

    def analyze(self) -> list[Path]:
        """Write every result to `results/NAME.parquet`, each replaced in one step.

        A result that is refused, as one past its limit is, is left out with a warning.
        """
        paths = []
        with open_ledgers(self) as ledgers:
            for name, result in RESULTS.items():
                path = self._folder.results / f"{name}.parquet"
                try:
                    rows = result.job(ledgers, Query())
                except BeliefwaxError as refusal:
                    log.warning("Left out %s", refusal)
                    path.unlink(missing_ok=True)  # an earlier one would pass for today's
                    continue
                # Through memory, since Polars would hide a full disk in an error of its own.
                rows.collect().write_parquet(encoded := io.BytesIO())
                _write(path, encoded.getbuffer())
                paths.append(path)
        return paths

    def _manifest(self) -> Manifest:
        return self._folder.existing_manifest()

    def _rules_under(self, manifest: Manifest) -> Rules:
        rules, origin = manifest.pinned_rules(), str(self._rules_file)
        if not self._rules:
            return rules
        _warn_of_model_rules(self._rules, origin, rules)
        return _with_query_rules(self._rules.get("query", {}), origin, rules)

    def _ledgers(self, manifest: Manifest, rules: Rules) -> Ledgers:
        return Ledgers(self._folder, manifest, rules)


def open_ledgers(store: Store, query_rules: Table | None = None) -> Ledgers:
    """One view of the store, for beliefwax's own code that reads several things at once."""
    manifest = store._manifest()
    rules = store._rules_under(manifest)
    if query_rules:
        rules = _with_query_rules(query_rules, "options", rules)
    return store._ledgers(manifest, rules)


def _known(ledger: str, ledgers: Ledgers) -> str:
    if ledger not in ledgers.declared:
        raise unknown("ledger", ledger, ledgers.declared)
    return ledger


def _with_query_rules(changes: Table, origin: str, under: Rules) -> Rules:
    """A store may have pinned a negative cost, and must still open."""
    rules = rules_from({"query": changes}, origin, under)
    for name, what in (("alpha", "a rubber stamp"), ("beta", "a miss")):
        if (cost := getattr(rules.query, name)) < 0 and cost != getattr(under.query, name):
            raise BeliefwaxError(
                f"{origin}: {name} is the cost of {what}, so it must be 0 or more, not {cost:g}"
            )
    return rules


def _warn_of_model_rules(given: Table, origin: str, pinned: Rules) -> None:
    changes = [
        brief(name)
        for name, _, value in changed_rules(pinned, rules_from(given, origin, pinned))
        if value is not None and name.partition(".")[0] not in ("query", "duplicates", "events")
    ]
    if changes:
        log.warning(
            "%s: %s cannot change a result that is stored, so these numbers follow the store's own "
            "rules; only [query] applies here. `beliefwax replay --rules` makes a store with them.",
            origin,
            ", ".join(changes[:3]) + f" and {len(changes) - 3:,} more" * (len(changes) > 3),
        )


def _write(path: Path, content: memoryview) -> None:
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        error.filename = str(path)  # a failed write names no file
        raise
