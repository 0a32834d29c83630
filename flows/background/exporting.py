"""`run --export-to`: the lake follows the published rows."""

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.process.gauges import Gauges
from beliefwax.flows.upkeep.export import Exporter


class LakeExport:
    def __init__(self, folder: StoreFolder, url: str, checkpoint_every: float) -> None:
        self.every = max(2.0, checkpoint_every)
        self._exporter = Exporter(folder, url)

    def poll(self, gauges: Gauges) -> None:
        self.finish()

    def finish(self) -> None:
        self._exporter.catch_up()
