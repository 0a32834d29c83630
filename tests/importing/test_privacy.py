import random
import string

import pytest

from beliefwax.producer.importers.secrets import scrub
from tests.importing.logs import REJECTED, Transcript, answers_in, calls_in, import_into


def made_up(length, alphabet=string.ascii_letters + string.digits, seed=1):
    return "".join(random.Random(seed).choices(alphabet, k=length))


KEY = "ghp_" + made_up(36)
HEX_KEYS = ["sk-", "dop_v1_", "shpat_", "dapi", "key-", "sbp_", "PMAK-", "sntryu_"]
PASSWORD_PLACES = [
    "the password for prod is {}",
    "use the token {} to log in",
    "<password>{}</password>",
    '"password" : "{}"',
    "- name: DB_PASSWORD\n  value: {}",
    "SECRET_KEY_BASE={} rails s",
    "Server=db;Pwd={};",
    "ENV API_KEY {}",
    "redis-cli -h db -a {} ping",
    "echo {} | docker login --password-stdin",
    "CREATE USER app IDENTIFIED BY '{}'",
    "gh secret set DEPLOY --body {}",
    "postgres://app:a/{}@db",
    "https://example.com/blob?sv=1&sig={}",
]


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("use {}.", "sk-ant-api03-" + made_up(93)),
        ("use {}", "sk-proj-" + "a" * 40),
        ("git clone https://{}@example.com/a", KEY),
        ("id {} failed", "AKIA" + made_up(16, string.ascii_uppercase)),
        ("({})", "glpat-" + made_up(20, string.ascii_lowercase)),
        ("xoxb-1234-5678-{}", made_up(24, string.ascii_lowercase)),
        ("eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.{}", made_up(12, string.ascii_lowercase)),
        ("a key of no known kind: {}", made_up(20) + "/" + made_up(19, seed=2)),
        ("psql postgres://app:{}@db/shop", "p@ss!word"),
        ("export DB_PASSWORD='{}' && make", "two words"),
        ('{{\\"api_key\\": \\"{}\\"}}', made_up(32, "0123456789abcdef")),
        ("SERVICE_KEY={}", made_up(32, "0123456789abcdef")),
        ("password: {}\nuser: app", "letmein"),
        ("deploy --access-token {} now", "letmein"),
        ("curl -u app:{} -H 'Authorization: Basic {}'", "letmein"),
        ("mysql -u app -p{} shop", "letmein"),
        *((f"log\\n{start}{{}}", made_up(40, "0123456789abcdef")) for start in HEX_KEYS),
        *((template, "hunter2xyz") for template in PASSWORD_PLACES),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "shortline"),
    ],
)
def test_secrets_go(template, secret):
    scrubbed = scrub(template.format(secret, secret))
    assert "[REDACTED]" in scrubbed
    assert secret[-7:] not in scrubbed


@pytest.mark.parametrize(
    "text",
    [
        "go test ./cmd/cli -run TestResume_LocalLogNewerTimestamp_UserConfirmsV2 -count=1",
        "git show 4f2a9c1e8b7d6a5f4e3d2c1b0a9f8e7d6c5b4a39:src/Main.java",
        "/tmp/Work/019d95a4-64c6-7b20-97f0-81e518d38258/Notes.md",
        'curl -H "X-Token: $TOKEN" https://example.com/home/page --max-tokens 5',
        "unexpected token: identifier; if token == nil",
        "--- PASS: TestOAuth2Flow (0.01s); PWD=/srv/app1 TOKEN_LIMIT=100000 make",
        "the token expired; see http://localhost:8080/users/@me and ssh://git@example.com",
        "src/home/index.ts and app/root",
    ],
)
def test_ordinary_text_stays(text):
    assert scrub(text) == text


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("cd /Users/dev.one/shop; ls /home/dev", "cd ~/shop; ls ~"),
        ("file:///root/a and -I/home/dev/include", "file://~/a and -I~/include"),
        ("\x1b[1m/home/dev/a.rs\x1b[0m", "~/a.rs"),
        (r"C:\Users\Dev One\shop", r"~\shop"),
        (".claude/projects/-Users-dev-shop", ".claude/projects/~-shop"),
        ("/srv/people/dev/shop /srv/people/developer", "~/shop /srv/people/developer"),
    ],
)
def test_home_folders_go(monkeypatch, text, scrubbed):
    monkeypatch.setenv("HOME", "/srv/people/dev")
    assert scrub(text) == scrubbed


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def revealing(words):
    """A transcript with these words in every place that a log has for them."""
    transcript = Transcript().says(f"Use {words}?").hears(words)
    transcript.calls("q", "AskUserQuestion", questions=[{"question": words}])
    transcript.gets("q", toolUseResult={"answers": {words: words}})
    transcript.calls("task", "Task", description=words, prompt=words).gets("task", words)
    transcript.runs("no", "ls", f"{REJECTED}the user said:\n{words}", error=True)
    transcript.gets("lone-result", f"{REJECTED}the user said:\n{words}", error=True)
    transcript.calls("lone-call", "Task", description=words)
    return transcript.calls("p", "ExitPlanMode", plan=words).gets("p", REJECTED, error=True)


def test_no_secret_reaches_the_events_or_the_index(log, out):
    transcript = revealing(f"{KEY} /home/dev/x password=let/me.in")
    transcript.session = KEY
    transcript.runs(KEY, f"{KEY} go", f"{KEY} in /home/dev/x", error=True)
    transcript.calls("w", "Write", file_path=f"/home/dev/{KEY}", content=KEY).gets("w")
    for cut in (280, 1980):  # where texts are shortened
        long = f"{'x ' * (cut // 2)}{KEY}{' y' * 9000} {KEY}{' z' * 140}"
        transcript.runs(f"long-{cut}", long, long, error=True)
    import_into(out, transcript.save(log))
    held = everything_in(out)
    assert len(calls_in(out)) == 8
    assert not [
        part for part in (KEY[:12], KEY[-8:], "/home/dev", "me.in") if part.encode() in held
    ]


@pytest.mark.parametrize("keep_text", [True, False])
def test_no_text_keeps_verdicts_and_no_words(log, out, keep_text):
    transcript = revealing("marmalade").hears("marmalade").says("Go on?").hears("yes")
    import_into(out, transcript.save(log), keep_text=keep_text)
    assert (b"marmalade" in everything_in(out)) == keep_text
    last = list(answers_in(out).values())[-1]
    assert last.get("verdict") == (None if keep_text else "accepted")
