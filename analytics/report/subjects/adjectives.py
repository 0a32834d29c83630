"""Words for a place that is low or high in a dimension."""

_ADJECTIVES = {
    "fairness": ("unfair", "fair"),
    "efficiency": ("slow", "quick"),
    "safety": ("dangerous", "safe"),
    "congestion": ("quiet", "crowded"),
    "reliability": ("unreliable", "reliable"),
}


def adjective(dimension: str, level: float, change: float) -> str | None:
    """Only if the level itself deserves it: a place that is less fair need not be unfair."""
    if dimension in _ADJECTIVES and level * change > 0:
        return _ADJECTIVES[dimension][level > 0]
    return None
