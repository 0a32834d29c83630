"""How records ended, and the ones that were refused."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.query import Query
from beliefwax.analytics.report.parts import Section, counts, table
from beliefwax.analytics.report.subjects import quality
from beliefwax.analytics.results.quality import POSITION
from beliefwax.service.explorer.views.escalations import filtered
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_LATEST, _BYTES_SHOWN = 1000, 500


def parts(visit: Visit) -> Iterator[Part]:
    survey = visit.survey(**visit.given)
    status = survey.result("status")
    refused = int(status["dead_letters"].sum())
    facts = counts({"record": int(status["read"].sum()), "dead letter": refused})
    lede = "A record that cannot be used keeps its bytes, its position and a reason."
    if not refused:
        lede = "No record has been refused. One that is keeps its bytes, position and reason."
    yield filtered(Heading("Dead letters", lede, tuple(facts)), "dead-letters", visit.given)
    query = Query({name: (value,) for name, value in visit.given.items()})
    position = POSITION if visit.offers_commands else POSITION.str.replace(r"^.*/", "")
    letters = (
        query.matching(visit.ledgers.scan("dead_letters"))
        .select("stream", position, "reason", pl.col("record").bin.head(_BYTES_SHOWN + 1))
        .tail(_LATEST)
        .collect(engine="streaming")
        .reverse()
    )
    texts = [
        record[:_BYTES_SHOWN].decode(errors="backslashreplace") + "…" * (len(record) > _BYTES_SHOWN)
        for record in letters["record"]
    ]
    panel = table(
        "The latest first",
        letters.with_columns(record=pl.Series(texts, dtype=pl.String)),
        *letters.columns,
        note=f"This lists the last {_LATEST:,} of {refused:,}." * (refused > _LATEST),
        most=10,
    )
    yield Section("letters", "Refused records", survey.command("query", "dead-letters"), [panel])
    yield from (each._replace(title="Every record") for each in quality.sections(survey))


VIEW = View(parts, ("progress",), ("stream",), "No record has been read here yet.")
