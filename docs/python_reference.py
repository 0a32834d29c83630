"""The public Python names as Markdown, from their signatures and docstrings."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from textwrap import indent
from typing import Any

import msgspec

from beliefwax.schemas.catalog import STREAMS
from docs.tables import field_table

PACKAGES = ("beliefwax.analytics", "beliefwax.producer", "beliefwax.embedded")

_NOISE = re.compile(r"(?<=\()self(, )?|\b[a-z_]+\.(?=[A-Za-z_])|~| -> None")  # such as `pathlib.`


def python_reference() -> str:
    parts, listed = [], set()
    for package in map(import_module, PACKAGES):
        parts.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=lambda name: _rank(getattr(package, name))):
            if name not in listed:
                listed.add(name)
                parts += [f"### {name}", *_entry(getattr(package, name))]
    return "\n\n".join(filter(None, parts)) + "\n"


def methods(kind: type) -> dict[str, Any]:
    """The public ones that it does not have from a base."""
    own = (name for name in vars(kind) if name[0] != "_" and not hasattr(kind.__base__, name))
    found = {name: getattr(kind, name) for name in own}
    return {n: m for n, m in found.items() if inspect.isroutine(m) or isinstance(m, property)}


def _rank(value: Any) -> int:
    """What does the work comes first, then what it takes and gives, and errors last."""
    if inspect.isclass(value) and issubclass(value, Exception):
        return 2
    return int(hasattr(value, "__match_args__"))  # as every class of plain fields has


def _entry(value: Any) -> Iterator[str]:
    text = _docstring(value)
    if value in STREAMS.values():
        yield f"{text} Its keywords are the [fields of `{value.stream}`](events.md#{value.stream})."
    elif isinstance(value, msgspec.StructMeta):
        yield from (text, field_table(value).rstrip())
    elif _rank(value) == 2:
        yield f"{text} It extends {' and '.join(f'`{b.__name__}`' for b in value.__bases__)}."
    else:
        signature = _signature(value.__name__, value)
        if len(signature) > 100:
            signature = re.sub(r"(?<=[(,]) ?(?=\*|\w+:)", "\n    ", signature)
        yield from (f"```py\n{signature}\n```", text)
        if inspect.isclass(value):
            yield _docstring(value.__init__) if inspect.isfunction(value.__init__) else ""
            yield "\n".join(_method(*each) for each in methods(value).items())


def _method(name: str, method: Any) -> str:
    head = name if isinstance(method, property) else _signature(name, method)
    text = _docstring(method)
    return f"- `{head}`" + (f"\\\n{indent(text, '  ')}" if text else "")


def _docstring(value: Any) -> str:
    text = inspect.cleandoc(value.__doc__ or "").replace("```python", "```py")  # these are not run
    return "" if re.match(r"\w+\(", text) else text  # a dataclass makes one up


def _signature(name: str, function: Any) -> str:
    signature = str(inspect.signature(function, eval_str=True))
    return name + _NOISE.sub("", signature)
