"""Every view, by its path."""

from beliefwax.service.explorer.views import (
    agents,
    belief,
    dead_letters,
    escalations,
    health,
    memory,
    overview,
    places,
    rooms,
    search,
    tools,
)

VIEWS = {
    "": overview.VIEW,
    "places": places.VIEW,
    "trends": places.TRENDS,
    "agents": agents.VIEW,
    "belief": belief.VIEW,
    "escalations": escalations.VIEW,
    "tools": tools.VIEW,
    "rooms": rooms.VIEW,
    "memory": memory.VIEW,
    "health": health.VIEW,
    "dead-letters": dead_letters.VIEW,
    "search": search.VIEW,
}
MENU = {
    path: path.replace("-", " ").capitalize() or "Findings"
    for path in VIEWS
    if path not in ("belief", "search")
}
