"""The way into a store, for Python and the command line alike."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from beliefwax.analytics.catalog import RESULTS
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, unknown
from beliefwax.connectors.durable import replacing
from beliefwax.connectors.folder import StoreFolder
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Table, read_table, rules_from


class Store:
    """Reads a store, even while a flow writes to it. Each call sees what is published by then.

    `rules` names a rules file whose `[query]` section is laid over the store's own.
    """

    def __init__(self, path: Path | str = "out", *, rules: Path | str | None = None) -> None:
        self._folder = StoreFolder(Path(path))
        self._rules_origin = str(rules)
        self._query_rules = {} if rules is None else read_table(Path(rules)).get("query", {})

    def query(self, name: str, **options: Any) -> pl.DataFrame:
        """A named result. Options are the command line's: `agent="a"`, `as_of_tick=100`."""
        result = RESULTS.get(name.lower().replace("_", "-"))
        if result is None:
            raise unknown("result", name, RESULTS)
        weights = {key: options.get(key) for key in ("alpha", "beta")}
        query = result.ask(options)
        with open_ledgers(self, {key: w for key, w in weights.items() if w is not None}) as ledgers:
            return result.job(ledgers, query).collect()

    def beliefs(self, **options: Any) -> pl.DataFrame:
        return self.query("beliefs", **options)

    def places(self, **options: Any) -> pl.DataFrame:
        return self.query("places", **options)

    def team_yield(self, **options: Any) -> pl.DataFrame:
        """The result `yield`, whose name Python keeps for itself."""
        return self.query("yield", **options)

    def dead_letters(self, **options: Any) -> pl.DataFrame:
        return self.query("dead-letters", **options)

    def status(self, **options: Any) -> pl.DataFrame:
        return self.query("status", **options)

    def ledger(self, name: str) -> pl.DataFrame:
        """Every published row of a ledger."""
        with open_ledgers(self) as ledgers:
            if name not in ledgers.declared:
                raise unknown("ledger", name, ledgers.declared)
            return ledgers.scan(name).collect()

    def sql(self, statement: str) -> pl.DataFrame:
        """Polars SQL over every ledger and result. A `-` in a result's name may be written `_`."""
        words = set(re.findall(r"[\w-]+", statement))
        with open_ledgers(self) as ledgers:
            tables = {
                spelling: result.job(ledgers, Query())
                for name, result in RESULTS.items()
                for spelling in words & {name, name.replace("-", "_")}
            }
            tables |= {name: ledgers.scan(name) for name in words & ledgers.declared.keys()}
            try:
                return pl.SQLContext(tables).execute(statement, eager=True)
            except pl.exceptions.PolarsError as error:
                message = str(error).partition("\n")[0]
                if missing := re.search(r"relation '(.*)' was not found", message):
                    raise unknown("table", missing[1], [*RESULTS, *ledgers.declared]) from None
                raise BeliefwaxError(f"SQL: {message}") from None

    def analyze(self) -> list[Path]:
        """Write every result to `results/NAME.parquet`, each replaced in one step."""
        paths = []
        with open_ledgers(self) as ledgers:
            for name, result in RESULTS.items():
                paths.append(self._folder.results / f"{name}.parquet")
                with replacing(paths[-1]) as scratch:
                    result.job(ledgers, Query()).collect().write_parquet(scratch)
        return paths


def open_ledgers(store: Store, query_rules: Table | None = None) -> Ledgers:
    """One view of the store, for code in this package that reads several things at once."""
    folder = store._folder
    manifest = folder.manifest()
    if manifest is None:
        raise BeliefwaxError(
            f"{folder.path}: no store here; name one with --store, "
            "or make one with `beliefwax run` or `beliefwax demo`"
        )
    rules = manifest.pinned_rules()
    if changes := store._query_rules | (query_rules or {}):
        rules = rules_from({"query": changes}, store._rules_origin, rules)
    return Ledgers(folder, manifest, rules)
