"""Brings a store's exports to the end of its ledgers, before their files are rewritten."""

from typing import TYPE_CHECKING

from beliefwax.connectors.store.exports import read_exports
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.schemas.errors import BeliefwaxError

if TYPE_CHECKING:
    from beliefwax.flows.upkeep.export import Exporter


def seal_exports(folder: StoreFolder) -> list["Exporter"]:
    """The caller has the store to itself. A store with no export needs no `deltalake`."""
    exporters = []
    for url in read_exports(folder):
        from beliefwax.flows.upkeep.export import Exporter

        try:
            exporters.append(Exporter(folder, url))
            exporters[-1].catch_up(seal=True)
        except BeliefwaxError as error:
            raise BeliefwaxError(
                f"{error}. The store is unchanged; if that export is given up, take it out of "
                f"{folder.exports_file}"
            ) from None
    return exporters
