import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from beliefwax.analytics import Store
from beliefwax.embedded import Models
from tests.support import NOON, beliefwax, write_lines
from tests.updater.stand_in import KEY, StandIn

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=env).stdout


def test_a_spy_and_a_lie_are_followed_and_a_naive_player_misses_false_beliefs():
    lines = run_example("who_knows_what.py").splitlines()
    assert [line.split()[-1] for line in lines[:6]] == ["pot", "bag", "jar", "box", "jar", "bag"]
    scores = {words[1]: int(words[2]) / int(words[4]) for words in map(str.split, lines[6:])}
    assert scores["BELIEVES_FALSE:"] < scores["KNOWS_TRUTH:"] < 1


def test_the_next_prompt_recalls_the_boiler_and_not_the_cat(capsys, monkeypatch):
    main = runpy.run_path(EXAMPLES / "remember.py")["main"]
    main(None)
    printed = capsys.readouterr().out
    assert "Never book" in printed and "2025-11-03" in printed and "renal" not in printed
    with StandIn() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        main("small")
    assert "Boiler: count = 3" in capsys.readouterr().out


def test_an_agent_acts_on_its_self_model_and_its_vitals_agree(tmp_path, capsys):
    runpy.run_path(EXAMPLES / "know_thyself.py")["main"](log := tmp_path / "vitals.jsonl")
    *choices, last = capsys.readouterr().out.splitlines()
    assert [each.partition(": ")[2] for each in choices] == [
        *("search", "hand over", "rest", "hand over")
    ]
    (models := Models()).apply("vitals", map(json.loads, log.read_text().splitlines()))
    assert json.loads(models.query("self")["competence"].item()) == json.loads(last)["competence"]


def test_hearsay_helps_a_mesa_village_find_its_best_well():
    lines = run_example("mesa_wells.py").splitlines()
    none, _, much = (int(line.split()[2].rstrip("%")) for line in lines)
    assert none < 50 < much


def test_agents_leave_the_depot_that_fails_them(tmp_path):
    printed = run_example("choose_depot.py", tmp_path / "episodes.jsonl")
    favourites = [line.split()[3] for line in printed.splitlines()]
    assert (favourites[1], favourites[-1]) == ("north", "south")

    beliefwax("run", "episodes.jsonl", cwd=tmp_path)
    shifts = Store(tmp_path / "out").query("shifts", dimension="fairness")
    assert shifts["place"].to_list() == ["north"]
    assert abs(shifts["tick"].item() - 100) <= 2


def test_duckdb_and_pandas_read_what_the_store_gives(tmp_path):
    beliefwax("simulate", "events", "--events", 2000, cwd=tmp_path)
    beliefwax("run", "events", cwd=tmp_path)
    path, example = tmp_path / "out", runpy.run_path(EXAMPLES / "read_ledgers.py")

    read = example["beliefs"](path)
    expected = Store(path).beliefs().select(list(read.columns)).rows()
    assert sorted(read.itertuples(index=False, name=None)) == expected
    counts = Store(path).team_yield(by="engineer")
    assert example["verdicts"](path)["stamp"].to_dict() == dict(counts["engineer", "stamps"].rows())
    assert "eng-1" in run_example("read_ledgers.py", path)


def test_the_git_hook_says_which_work_had_merged(tmp_path, broker, prefix):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "GIT_CONFIG_GLOBAL": os.devnull}

    def git(*arguments):
        author = ["-c", "user.name=eng-1", "-c", "user.email=eng-1@example.com"]
        subprocess.run(["git", *author, *arguments], cwd=tmp_path, env=environment, check=True)

    def commit(session):
        git("commit", "--allow-empty", "-m", "Work", "-m", f"Agent-Session: {session}")

    git("init", "--initial-branch", "main")
    shutil.copy(EXAMPLES / "send_merges.py", tmp_path / ".git/hooks/reference-transaction")
    git("config", "beliefwax.kafka", broker.address)
    git("config", "beliefwax.topicPrefix", prefix)
    commit("stays")
    commit("taken-back")
    git("reset", "--hard", "HEAD~")
    git("switch", "--create", "draft")
    commit("on-a-branch")

    sessions = ("stays", "taken-back", "on-a-branch")
    vetoes = [{"id": name, "session": name, "ms": 2 * NOON} for name in sessions]
    write_lines(tmp_path / "vetoes.jsonl", vetoes)
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix, "--until-caught-up")
    beliefwax("run", "vetoes.jsonl", *kafka, cwd=tmp_path)
    store = Store(tmp_path / "out")
    assert store.query("misses")["session"].to_list() == ["stays"]
    assert store.team_yield()["merge_unknown"].item() == 1
