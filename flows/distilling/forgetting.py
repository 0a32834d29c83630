"""Erases subjects from the journal. The hashes of their exchanges stay, so none is asked again."""

import msgspec

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.transaction import Transaction
from beliefwax.flows.distilling.journal import Journal
from beliefwax.flows.upkeep.files import database_copy
from beliefwax.producer.updater.exchange import Exchange
from beliefwax.schemas.forgetting.eraser import Eraser

_ERASE = """
    UPDATE open SET id = without_names(id);
    UPDATE open SET exchange = erased_exchange(exchange), record = erased_record(record);
    REPLACE INTO done SELECT hash FROM open WHERE exchange IS NULL OR record IS NULL;
    DELETE FROM open WHERE exchange IS NULL OR record IS NULL;
    VACUUM;
"""


def forget_exchanges(folder: StoreFolder, eraser: Eraser, changes: Transaction) -> None:
    """The caller holds `lock_journal` until the changes are committed."""
    if not (path := Journal(folder).path).exists():
        return
    with database_copy(path, changes.replace(path)) as new:
        new.create_function("without_names", 1, eraser.mentions.value)
        new.create_function("erased_exchange", 1, lambda it: it and erased_exchange(it, eraser))
        new.create_function("erased_record", 1, lambda it: it and _erased_record(it, eraser))
        new.executescript(_ERASE)
    changes.delete(path.with_name(f"{path.name}-journal"))  # a crash may have left old pages there


def erased_exchange(text: bytes, eraser: Eraser) -> bytes | None:
    """None if it is a subject's own, or about forgotten entities alone."""
    exchange = msgspec.json.decode(text, type=Exchange)
    targets = exchange.target_names()
    if _is_forgotten(exchange.agent, eraser) or (targets and all(map(eraser.is_entity, targets))):
        return None
    return _without_mentions(msgspec.json.decode(text), eraser)


def _erased_record(text: bytes, eraser: Eraser) -> bytes | None:
    record = msgspec.json.decode(text)
    others = [
        delta
        for delta in record["deltas"]
        if not eraser.is_subject(delta.get("modelId"), "entity")
        and not eraser.is_entity(delta.get("entity", ""))
    ]
    if _is_forgotten(record["agent"], eraser) or (record["deltas"] and not others):
        return None
    return _without_mentions(record | {"deltas": others}, eraser)


def _is_forgotten(agent: str, eraser: Eraser) -> bool:
    return eraser.is_subject(agent, "agent", "session")


def _without_mentions(fields: dict[str, object], eraser: Eraser) -> bytes:
    """Another agent keeps its name, even if a subject's is in it."""
    kept = ("agent", "time", "memoryAction")
    return msgspec.json.encode(
        {name: it if name in kept else eraser.mentions.value(it) for name, it in fields.items()}
    )
