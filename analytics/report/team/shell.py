"""A shell line as the plain commands in it. Lines are only ever parsed, never run."""

import re
import shlex
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

Words = tuple[str, ...]

_BASH = Language(tree_sitter_bash.language())
_JOINS = {"program", "list", "pipeline", "redirected_statement"}
_SEPARATORS = {"&&", "||", ";", "|"}
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|[12&]?> ?/dev/null")
_LITERAL = re.compile(r"""([\w@%+=:,./~^-]|'[^'\n]*'|"[^"$`\\!\n]*")+""", re.ASCII)


class Script(NamedTuple):
    commands: list[Words]
    """The words of each as they were written, with their quotes."""
    redirects: bool


def parse(line: str) -> Script | None:
    """None, unless the line is literal words joined by `&&`, `||`, `;`, `|` or new lines.

    So nothing that is returned expands, substitutes, loops, runs in the background or writes a
    file by redirection: the words are all that it does.
    """
    if not re.fullmatch(r"[ -~\n]+", line):
        return None
    root = Parser(_BASH).parse(line.encode()).root_node
    if root.has_error:
        return None
    commands, redirects, pending = [], False, [root]
    while pending:
        node = pending.pop()
        if node.type in _JOINS:
            pending += reversed(node.children)
        elif node.type == "command":
            commands.append(tuple(map(_text, node.children)))
        elif node.type == "file_redirect" and _HARMLESS_REDIRECT.fullmatch(_text(node)):
            redirects = True
        elif node.type not in _SEPARATORS:
            return None
    if commands and all(_LITERAL.fullmatch(word) for words in commands for word in words):
        return Script(commands, redirects)
    return None


def unquoted(words: Words) -> list[str]:
    """A parsed command's words as its program gets them."""
    return shlex.split(" ".join(words))


def _text(node: Node) -> str:
    return (node.text or b"").decode()
