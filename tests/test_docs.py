"""The docs are current, and what they tell a reader to run does run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs.generate import PAGES, filled
from tests.support import beliefwax

EVERY_PAGE = [Path(__file__).parent.parent / "README.md", *PAGES]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", EVERY_PAGE, ids=lambda page: page.name)
def test_generated_tables_are_current_and_links_lead_somewhere(page):
    assert page.read_text() == filled(page), "run `make docs`"
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "work"
    folder.mkdir()
    (folder / "examples").symlink_to(Path(__file__).parent.parent / "examples")
    beliefwax("simulate", "events", "--events", 5000, cwd=folder)
    beliefwax("run", "events", cwd=folder)
    shutil.copytree(folder, folder.with_name("clean"), symlinks=True)
    return folder


@pytest.mark.parametrize(
    "page",
    [page for page in EVERY_PAGE if blocks(page, "sh") or blocks(page, "python")],
    ids=lambda page: page.name,
)
def test_examples_run(page, prepared):
    shutil.rmtree(prepared)
    shutil.copytree(prepared.with_name("clean"), prepared, symlinks=True)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command, language in ((["bash", "-euo", "pipefail"], "sh"), ([sys.executable], "python")):
        script = "\n".join(blocks(page, language))
        done = subprocess.run(
            [*command, "-c", script], cwd=prepared, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
