"""Tombstones for what `--publish` has sent of a forgotten subject."""

import msgspec

from beliefwax.connectors.kafka.admin import Admin
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.flows.upkeep.forget_rows import Erasure
from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.errors import BeliefwaxError


class Tombstones:
    def __init__(self, kafka: KafkaSettings) -> None:
        """Refuses at once a broker that is down, or has no published beliefs."""
        self._kafka = kafka
        self._beliefs, self._alerts = kafka.topic("beliefs"), kafka.topic("alerts")
        self._absent = Admin(kafka).describe([self._beliefs, self._alerts]).absent
        if self._beliefs in self._absent:
            raise BeliefwaxError(
                f"the topic {self._beliefs} {self._absent[self._beliefs]}; check --topic-prefix, "
                "or leave out --kafka if this store has never published"
            )

    def __call__(self, erasure: Erasure) -> None:
        with Delivery(self._kafka) as delivery:
            for agent, place in sorted(erasure.traces.beliefs | erasure.renamed_beliefs):
                key = msgspec.json.encode({"agent": agent, "place": place}).decode()
                delivery.send(self._beliefs, None, key)
            for kind, name in erasure.named if self._alerts not in self._absent else ():
                if kind in ("agent", "session"):
                    delivery.send(self._alerts, None, name)
