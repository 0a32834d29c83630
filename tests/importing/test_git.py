import os
import subprocess
from datetime import timedelta

import pytest

from tests.importing.logs import START, Transcript, events_in, import_into

CART = "def total(items):\n    amount = sum(item.price for item in items)\n    return amount * 2\n"


class Clone:
    def __init__(self, path):
        self.path, self.now = path, START + timedelta(hours=1)
        path.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        env = dict(os.environ)
        for role in ("AUTHOR", "COMMITTER"):
            about = {"NAME": "maintainer", "EMAIL": "a@example.com", "DATE": self.now.isoformat()}
            env |= {f"GIT_{role}_{name}": value for name, value in about.items()}
        return subprocess.check_output(["git", *arguments], cwd=self.path, env=env, text=True)

    def commit(self, message, days_later=0, **files):
        self.now += timedelta(days=days_later, minutes=1)
        for name, text in files.items():
            (self.path / f"{name}.py").write_text(text)
        self.git("add", "-A")
        self.printed = self.git("commit", "-m", message)
        return self.git("rev-parse", "HEAD").strip()


@pytest.fixture
def clone(tmp_path):
    clone = Clone(tmp_path / "shop")
    clone.commit("Begin", other="def other():\n    return amount * 2\n")
    return clone


@pytest.fixture
def landed(clone, log):
    """A session wrote cart.py, and a person committed it."""
    transcript = Transcript(cwd=clone.path)
    transcript.calls("w", "Write", file_path=f"{clone.path}/cart.py", content=CART).gets("w")
    transcript.save(log)
    return clone.commit("Add a cart", cart=CART)


def regrets_in(out):
    return [(veto["session"], veto["files"]) for veto in events_in(out, "vetoes")]


def test_a_commit_of_a_session_s_lines_is_its_merge(landed, log, out):
    import_into(out, log)
    assert [(m["session"], m["commit"]) for m in events_in(out, "merges")] == [("s-1", landed)]
    assert import_into(out, log).events == {}


def test_a_session_s_own_commit_is_its_merge_however_it_wrote_the_lines(clone, log, out):
    commit = clone.commit("Generate", cart=CART)
    Transcript(cwd=clone.path).runs("c", "git commit -m Generate", clone.printed).save(log)
    clone.commit("Fix the total", cart=CART.replace(" * 2", ""))
    import_into(out, log)
    assert [merge["commit"] for merge in events_in(out, "merges")] == [commit]
    assert regrets_in(out) == [("s-1", ["cart.py"])]


@pytest.mark.parametrize(
    ("subject", "days", "files", "is_regret"),
    [
        ("Fix the total", 1, {"cart": CART.replace(" * 2", "")}, True),
        ("Fix the total", 30, {"cart": CART.replace(" * 2", "")}, False),
        ("Add a discount", 1, {"cart": CART.replace(" * 2", " * 0.9")}, False),
        ("Fix the layout", 1, {"cart": CART.replace("    ", "\t")}, False),
        ("Fix the imports", 1, {"cart": f"import shop\n{CART}"}, False),
        ("Fix the same line elsewhere", 1, {"other": "def other():\n    return 0\n"}, False),
    ],
)
def test_a_regret_is_a_quick_fix_of_the_session_s_own_lines(
    clone, landed, log, out, subject, days, files, is_regret
):
    clone.commit(subject, days, **files)
    import_into(out, log)
    assert regrets_in(out) == [("s-1", ["cart.py"])] * is_regret


def test_a_revert_is_a_regret_at_any_age_and_once_after_a_rebase(clone, landed, log, out):
    import_into(out, "claude-code", log)
    clone.now += timedelta(days=60)
    clone.git("revert", "--no-edit", landed)
    import_into(out, "git", clone.path)
    clone.now += timedelta(days=1)
    clone.git("commit", "--amend", "--no-edit")
    import_into(out, "git", clone.path)
    assert regrets_in(out) == [("s-1", ["cart.py"])]


def test_a_commit_leaves_head_and_comes_back(clone, landed, log, out):
    for head in (landed, f"{landed}^", landed):
        clone.git("reset", "-q", "--hard", head)
        import_into(out, log)
    assert [merge.get("landed", True) for merge in events_in(out, "merges")] == [True, False, True]


def test_without_its_log_an_agent_s_commit_gives_only_a_weak_regret(clone, out):
    commit = clone.commit("Add a cart\n\nCo-Authored-By: Claude <a@example.com>", cart=CART)
    clone.git("revert", "--no-edit", commit)
    import_into(out, "git", clone.path)
    assert [veto["strong"] for veto in events_in(out, "vetoes")] == [False]


def test_a_repository_s_settings_start_no_program(clone, landed, log, out, tmp_path):
    clone.commit("Fix the total", cart=CART.replace(" * 2", ""))
    (clone.path / ".git" / "info" / "attributes").write_text("* diff=own filter=own\n")
    ran = tmp_path / "ran"
    names = "core.fsmonitor core.pager diff.external diff.own.textconv filter.own.clean gpg.program"
    for name in names.split():
        clone.git("config", name, f"touch {ran}; cat")
    import_into(out, log)
    assert (len(regrets_in(out)), ran.exists()) == (1, False)
    clone.git("log", "-p")
    assert ran.exists()


def test_a_damaged_repository_is_passed_over(clone, landed, log, out):
    blob = clone.git("rev-parse", "HEAD:cart.py").strip()
    (clone.path / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    totals = import_into(out, log)
    assert totals.events == {"episodes": 1}
    assert "git log failed" in totals.passed_over[clone.path]
