"""Keeps the saved aggregates near the end of the ledgers, so that no query has to catch up far."""

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.process.gauges import Gauges

_WORTH_A_PASS = 1_000_000  # records


class AggregateCache:
    every = 30.0

    def __init__(self, folder: StoreFolder, *, is_endless: bool) -> None:
        self._folder = folder
        self._is_endless = is_endless
        self._read_at_last_pass = 0

    def poll(self, gauges: Gauges) -> None:
        """Reading a backlog comes first, and a run that ends leaves all of this until then."""
        read = gauges.total("read")
        is_due = self._is_endless and abs(read - self._read_at_last_pass) >= _WORTH_A_PASS
        if is_due and sum(gauges.lag.values()) < _WORTH_A_PASS // 10:
            self.finish()
            self._read_at_last_pass = read

    def finish(self) -> None:
        # Imported here, since Polars is slow to load and a quiet run may never need it.
        from beliefwax.analytics.catalog import aggregates
        from beliefwax.analytics.store import Store, open_ledgers

        with open_ledgers(Store(self._folder.path)) as ledgers:
            for aggregate in aggregates(ledgers):
                ledgers.refresh(aggregate)
