"""The ids of models and their items, and which spellings lead to one id."""

from collections.abc import Container, Mapping

from xxhash import xxh3_64_hexdigest

from beliefwax.schemas.memory import plain_text

Aliases = dict[str, str]
"""From the id that a spelling would have had, to the id of the first spelling."""
Ids = tuple[str, str]
"""A text's own id, and that of its plain spelling."""


def text_id(kind: str, text: str) -> str:
    """Derived from the text, so that a replay gives the same ids. It is store format."""
    return f"{kind}-{xxh3_64_hexdigest(fold(text).encode())}"


def fold(text: str) -> str:
    return text.strip().casefold()


def ids_of(kind: str, text: str) -> Ids:
    own, plain = text_id(kind, text), plain_text(text)
    return own, own if plain == fold(text) else text_id(kind, plain)


def find_id(ids: Ids, known: Container[str], aliases: Mapping[str, str]) -> str:
    """The known id that a text is a spelling of, or else its own."""
    own, plain = ids
    if own in known:
        return own
    for candidate in (plain, aliases.get(plain, plain)):
        if candidate in known:
            return candidate
    return own


def aliases_of(ids: Ids, key: str) -> Aliases:
    """What leads to `key` from other spellings of a text, and from this spelling's own id.

    A log may name the latter, if it was written for a store that kept the spellings apart.
    """
    own, plain = ids
    aliases = {plain: key, own: key}
    aliases.pop(key, None)
    return aliases
