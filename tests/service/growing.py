"""A store that grows as a flow's does, with no flow: the same files, from several writers."""

import pyarrow as pa

from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.connectors.store.staging import GrowingFile, declare, publish
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.rules import rules_table
from beliefwax.schemas.tables import arrow_schema
from tests.support import NOON, Operator


class GrowingStore:
    def __init__(self, path):
        self.path, self.folder = path, StoreFolder(path)
        self._operator = Operator()
        self._ledgers = ledgers(self._operator.rules)
        self._run, self._files = 1, {}
        self.folder.staging.mkdir(parents=True)
        for ledger in self._ledgers.values():
            declare(self.folder, ledger)
        self.folder.save(
            Manifest(FORMAT, "test", NOON, 4, 1, [], rules_table(self._operator.rules))
        )

    def publish(self, stream, events, writer=0):
        """One checkpoint."""
        made, staged = self._operator.feed(stream, events).rows, []
        for name, ledger in self._ledgers.items():
            if rows := made.pop(name, None):
                new = GrowingFile(self.folder, ledger, self._run, writer)
                file = self._files.setdefault((name, writer), new)
                file.write(pa.RecordBatch.from_pylist(rows, arrow_schema(ledger)))
                staged.append(file.stage())
        publish(self.folder, staged)

    def begin_new_files(self):
        self._run, self._files = self._run + 1, {}
