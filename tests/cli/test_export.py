import json
import shlex

from beliefwax.analytics import Store
from tests.support import beliefwax, episode


def test_dead_letters_are_exported_fixed_and_applied(tmp_path):
    bad = episode(1, importance=8)
    (tmp_path / "episodes.json").write_text(json.dumps([episode(0), bad], indent=2))
    (tmp_path / "vetoes.csv").write_text("ID;Session;Time\n007;s-1;03/04/2026\n")
    beliefwax("run", "episodes.json", "vetoes.csv", cwd=tmp_path)

    export = ("export-dead-letters", "to fix")
    advice = beliefwax(*export, cwd=tmp_path).stderr.splitlines()[-1]
    episodes, vetoes = sorted((tmp_path / "to fix").iterdir())
    assert list(map(json.loads, episodes.read_text().splitlines())) == [bad]
    assert json.loads(vetoes.read_text()) == {"id": "007", "session": "s-1", "time": "03/04/2026"}
    episodes.write_text(episodes.read_text().replace(": 8", ": 0.8"))
    vetoes.write_text(vetoes.read_text().replace("03/04/2026", "2026-04-03"))
    assert "exists" in beliefwax(*export, cwd=tmp_path, status=1).stderr

    beliefwax(*shlex.split(advice.partition(": beliefwax ")[2]), cwd=tmp_path)
    counts = Store(tmp_path / "out").status().select("read", "dead_letters")
    assert counts.rows() == [(3, 1), (2, 1)]
    assert Store(tmp_path / "out").query("beliefs")["episodes"].to_list() == [2]
