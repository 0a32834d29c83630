"""Secrets and home folders, taken out of a text.

The providers' key formats come from detect-secrets. Only its patterns are used: nothing is ever
verified against a service. The patterns here catch what has no known format.
"""

import os
import re
from functools import cache, lru_cache

REDACTED = "[REDACTED]"

_NOT_SECRETS = {"Public IP (ipv4)"}
_QUOTE = r"""(?:\\?["'`])"""
_NAME = r"""(?: passw(?:or)?d | passphrase | [_-]pass | [_-]pwd | secret | token | credentials?
    | _auth | (?:api|access|secret|private|account|signing|encryption|master|license) [_-]? key )"""
_MIXED = r"""(?= [^\s"'`]* \d ) (?= [^\s"'`]* [a-z] ) [^\s"'`]{8}"""  # no word, and no number
_NAMED_SECRET = rf"""(?ix) (?= [aceiklmpst_?&<-] )                       # a quick way to fail
    (   {_NAME} {_QUOTE}? \]? [ \t]* (?: := | => | =(?!=) ) [ \t]*       # API_TOKEN=x
      | {_NAME} {_QUOTE}? \ ? : [ \t]* (?= {_QUOTE} | \S*\d )            # "token": "x"
      | (?: passw(?:or)?d | secret | api[_-]?key ) : \ + (?= \S+ (?:\n|$) )  # YAML
      | [_?&-]key {_QUOTE}? \ * [=:] \ * (?= {_QUOTE}? [\w+/-]{{16}} ) (?= \S*\d )
      | -- [\w-]{{0,30}} {_NAME} \ + (?!-)                             # --token x
      | aws_secret_access_key \ +
      | password\ is \ + (?= \S*\d )
      | < {_NAME} > (?= [^<\n]{{1,500}} </ )
      | (?: \b pass | \b pwd | _pat | [?&-]sig(?:nature)? ) = (?= {_QUOTE}? [^\s/~]{{6}} )
      | (?: {_NAME} | \b(?-i:pass) | \b(?:api|access|secret)\ key )   # in prose, and the like
        (?: _\w{{1,30}} = | :?\ + (?:for\ \S+\ )? (?:is:?\ )? | : | :? \s+ value:\ )
        (?= {_QUOTE}? (?![/~.-]) {_MIXED} )
    )
    (?! {_QUOTE}? (?: [<\[] | \$ (?-i:[A-Z_{{(]) ) )                   # not a placeholder
    (?: {_QUOTE} [^"'`\n]+ | [^\s"'`&;,)}}]+ )
"""
_NAME_ENDS = (
    r"(?:pass(?:wo?r?d|phrase)?|pwd?|secret|token|credentials?|auth|key)(?![a-z])|_pat=|sig"
)
# A pattern is tried where the text holds its clue. Its first group stays, and the rest goes.
_BY_CONTEXT = [
    (re.compile(clue), re.compile(pattern))
    for clue, pattern in {
        "private key": r"(?s)()(?:-----)?BEGIN [A-Z0-9 ]*PRIVATE KEY.*?(?:END [A-Z0-9 ]*KEY\S*|$)",
        "://": r"(://[^\s:/@]{0,200}:)(?:[^\s/]{1,500}|(?!\d+/|/)[^\s@]{1,500})(?=@)",
        "https?://": r"(https?://)[\w.-]{20,200}(?=@)",
        "authorization|cookie": rf"""(?i)((?:authorization|cookie){_QUOTE}?: *{_QUOTE}?)[^"'\n]+""",
        "bearer ": r"(?i)(bearer )(?=[\w.~+/-]*\d)[\w.~+/=-]{8,}",
        "curl ": r"""( (?:-u|--user)[ =]?["']?[^\s:]{1,200}:)[^\s"']+""",
        "mysql|sshpass|login": r"((?:mysql\w*|sshpass|(?:docker|az) login)\b.{0,200}? -p ?)\S+",
        "mongo": r"(mongo(?:sh|dump)? -.{0,200}? -p )\S+",
        "redis-cli": r"(redis-cli\b.{0,200}? -a )\S+",
        "sudo -s|-stdin": r"(echo )[^|\n$]{1,200}?(?= ?\|.{0,200}(?:sudo -S|password-stdin))",
        "identified |password '": r"(?i)((?:identified (?:with \w+ )?by|password) ')[^'\n]+",
        "secret set": r"""(secret set .{0,200}?(?:--body|-b)[ =]["']?)[^\s"'$]+""",
        _NAME_ENDS: _NAMED_SECRET,
    }.items()
]
_ANY_CLUE = re.compile("|".join(clue.pattern for clue, _ in _BY_CONTEXT))
_NAMED_VALUE = re.compile(r"""(?:key|pass|password|pwd?|token)[\]"' :=>]{1,9}[\w/+=-]{24}""")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_WORD = re.compile(r"[^\s\"'`,;()<>]{16,}")
_PREFIXED = re.compile(
    r"""(?x) (?: (?<![a-zA-Z0-9]) | (?<=\\[nt]) | (?<=%[0-9A-F]{2}) )  # also after an escape
    (?: sk-(?:ant|proj|svcacct|or)- | [sr]k_(?:live|test)_ | github_pat_ | gh[pousr]_ | AIza
      | ya29\. | xox[a-z]- | xapp- | whsec_ | lin_api_ | do[opr]_v1_ | shp(?:at|ca|pa|ss)_
      | sntry[su]_ | lsv2_ | dckr_pat_ | tskey- | GOCSPX- | PMAK- | NRAK- | AGE-SECRET-KEY-
      | (?: sk- | hf_ | npm_ | ph[cx]_ | gsk_ | sbp_ | pplx- | hv[bs]\. ) (?=[a-zA-Z0-9]{16})
      | (?: dapi | key- | pul- | rubygems_ ) (?=[0-9a-f]{32})
    ) [\w.-]{12,}
    """
)
_LONGEST_WORD = 1000
_RUN = re.compile(r"[\w+/=-]{20,}", re.ASCII)
_HEX_PART = re.compile(r"(?<![a-zA-Z0-9])[0-9a-f]{4,}(?![a-zA-Z0-9])")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_HOME = re.compile(
    r"""(?x)
    (?: (?<![\w.~-]) (?: /mnt/[a-z] | /[a-z] | /var | /usr | /export )?  # where a path begins,
      | (?<=\\[nt]) | (?<=-[A-Za-z])                                     # also after \n or -I
    ) (?: /(?:Users|home)/[\w.@-]*\w | /root(?![\w.-]) )
    | \b[A-Za-z]:[\\/]+Users[\\/]+ (?: [\w.@ -]{1,40}(?=[\\/]) | [\w.@-]+ )
    | (?<![\w-]) (?:[A-Z]-)? -(?:Users|home)-\w+  # as Claude Code names a project's folder
    """
)


def scrub(text: str) -> str:
    """The text with `[REDACTED]` for each secret, and `~` for each home folder."""
    text = _COLOUR.sub("", text)  # it would hide where a word begins
    lower = text.lower()
    if _ANY_CLUE.search(lower):
        for clue, pattern in _BY_CONTEXT:
            if clue.search(lower):
                text = pattern.sub(_keep_first_group, text)
        if _NAMED_VALUE.search(lower):  # for the formats that need a key's name beside it
            text = _formats().sub(REDACTED, text)
    return _WORD.sub(lambda word: _scrub_word(word[0]), without_homes(text))


def holds_key(word: str) -> bool:
    """For ids, which look random and are no secrets: only known formats count."""
    return bool(_PREFIXED.search(word) or _formats().search(word))


def without_homes(text: str) -> str:
    for spelling, pattern in _own_home(os.environ.get("HOME", "").rstrip("/")):
        text = pattern.sub("~", text) if spelling in text else text
    return _HOME.sub("~", text) if "Users" in text or "home" in text or "/root" in text else text


def _keep_first_group(found: re.Match[str]) -> str:
    kept = found[1]
    quote = re.match(_QUOTE, found[0][len(kept) :])
    return kept + (quote[0] if quote else "") + REDACTED


@lru_cache(maxsize=16_384)  # most long words are paths, which come again and again
def _scrub_word(word: str) -> str:
    if len(word) > _LONGEST_WORD:
        return REDACTED
    word = _PREFIXED.sub(REDACTED, word)
    word = _formats().sub(REDACTED, word)
    return _RUN.sub(lambda run: REDACTED if _is_random(run[0]) else run[0], word)


def _is_random(run: str) -> bool:
    """Names and paths are made of words; a key changes between cases and digits all the time."""
    run = _HEX_PART.sub("", run)  # hashes and UUIDs are no secrets
    if run.islower() or run.isupper():
        return False
    syllables = _SYLLABLE.findall(run)
    letters = sum(map(len, syllables))
    separators = len(run) - letters
    return letters >= 20 and letters < 2.7 * len(syllables) and separators < len(run) / 6


@cache
def _formats() -> re.Pattern[str]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class  # slow

    detectors: dict[str, type] = get_mapping_from_secret_type_to_class()
    patterns = [
        "(?{}{}:{})".format("i" * bool(p.flags & re.I), "x" * bool(p.flags & re.X), p.pattern)
        for name, detector in detectors.items()
        if name not in _NOT_SECRETS
        for p in getattr(detector, "denylist", ())
    ]
    # A detector need only notice a key, so its pattern may stop before the key's end.
    return re.compile(f"(?:{'|'.join(patterns)})" + r"[\w.+/=-]*")


@cache
def _own_home(home: str) -> list[tuple[str, re.Pattern[str]]]:
    """It may lie anywhere."""
    spellings = (home, re.sub(r"[^a-zA-Z0-9]", "-", home)) if home else ()
    return [(each, re.compile(rf"(?<![\w.-]){re.escape(each)}(?!\w)")) for each in spellings]
