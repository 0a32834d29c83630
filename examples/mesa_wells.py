"""A Mesa model whose villagers learn which well treats them fairly, and tell one another.

    pip install mesa
    python examples/mesa_wells.py

It sweeps one rule, the weight of hearsay. Mesa's integer ids go in as they are.
"""

import mesa

from beliefwax.embedded import PlaceBeliefs

ODDS_OF_DENIAL = [0.7, 0.6, 0.7, 0.1, 0.6, 0.7, 0.6, 0.7]
"""By well."""
BEST = ODDS_OF_DENIAL.index(min(ODDS_OF_DENIAL))
WELLS = range(len(ODDS_OF_DENIAL))


class Villager(mesa.Agent):
    def favourite(self) -> int:
        return self.model.beliefs.best(self.unique_id, self.random.sample(WELLS, len(WELLS)))

    def step(self) -> None:
        well = self.favourite()
        is_denied = self.random.random() < ODDS_OF_DENIAL[well]
        visit = {
            "episode_id": f"visit-{self.unique_id}",
            "tick": self.model.steps,
            "location_id": well,
            "tags": ["queue_denied" if is_denied else "queue_served"],
            "importance": 0.8,
            "reliability": 0.9,
        }
        self.model.beliefs.apply(visit | {"owner_agent_id": self.unique_id})
        for hearer in self.random.sample(self.model.villagers, 3):  # their own is a repeat
            self.model.beliefs.apply(
                visit | {"owner_agent_id": hearer.unique_id, "channel": "RUMOR"}
            )


class Village(mesa.Model):
    def __init__(self, hearsay: float, seed: int = 1) -> None:
        super().__init__(seed=seed)
        self.beliefs = PlaceBeliefs({"places": {"channels": {"RUMOR": hearsay}}})
        self.villagers = list(Villager.create_agents(self, 100))
        self.datacollector = mesa.DataCollector({"at_best_well": Village.at_best_well})

    def at_best_well(self) -> float:
        return sum(each.favourite() == BEST for each in self.villagers) / len(self.villagers)

    def step(self) -> None:
        self.agents.shuffle_do("step")
        self.datacollector.collect(self)


if __name__ == "__main__":
    for hearsay in (0.0, 0.1, 0.5):
        village = Village(hearsay)
        for _ in range(10):
            village.step()
        found = village.datacollector.get_model_vars_dataframe()["at_best_well"]
        print(
            f"hearsay {hearsay}: {found[2]:.0%} know the best well by day 3, {found[9]:.0%} by 10"
        )
