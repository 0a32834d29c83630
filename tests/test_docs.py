"""The docs are current, and what they tell a reader to run does run.

A page's `sh` blocks are one script, and so are its `python` blocks. Each line of its `output`
blocks must be printed, but for spacing and what follows a `…`. Other blocks are not run.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from docs.generate import PAGES, filled
from tests.support import beliefwax

ROOT = Path(__file__).parent.parent
EVERY_PAGE = [ROOT / "README.md", ROOT / "examples" / "README.md", *PAGES]


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def links(page):
    """The file and the anchor of each link within the project."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", EVERY_PAGE, ids=name_of)
def test_generated_tables_are_current_and_links_lead_somewhere(page):
    assert page.read_text() == filled(page), "run `make docs`"
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES} <= {target for target, _ in links(EVERY_PAGE[0])}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """The files and the store that the manual's examples take for granted."""
    folder = tmp_path_factory.mktemp("docs")
    beliefwax("simulate", "events", "--events", 5000, cwd=folder)
    beliefwax("run", "events", cwd=folder)
    return folder


@pytest.fixture
def environment(tmp_path, prefix):
    """Nothing in it leads to the real home folder, a cloud or somebody's running server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path / "home"),
        "LANG": "C.UTF-8",
        "BELIEFWAX_PORT": str(port),
        "BELIEFWAX_TOPIC_PREFIX": prefix,
        **dict.fromkeys(("AWS_ENDPOINT_URL", "OPENAI_BASE_URL"), f"http://127.0.0.1:{port}"),
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY"), "none"),
    }


def printed_by(command, folder, environment):
    with (folder.parent / "printed").open("w+") as printed:
        options = {"stdout": printed, "stderr": printed, "start_new_session": True}
        script = subprocess.Popen(command, cwd=folder, env=environment, **options)
        try:
            status = script.wait(600)
        finally:
            with suppress(ProcessLookupError):  # a failed script may leave its server behind
                os.killpg(script.pid, signal.SIGKILL)
        printed.seek(0)
        text = printed.read()
    assert status == 0, text
    return text


@pytest.mark.parametrize(
    "page",
    [page for page in EVERY_PAGE if blocks(page, "sh") or blocks(page, "python")],
    ids=name_of,
)
def test_examples_run_and_print_what_is_shown(page, tmp_path, environment, request):
    folder = tmp_path / "work"
    if page.parent.name != "tutorials":
        shutil.copytree(request.getfixturevalue("prepared"), folder)
    shutil.copytree(ROOT / "examples", folder / "examples")
    printed = ""
    for command, language in ((["bash", "-euo", "pipefail"], "sh"), ([sys.executable], "python")):
        script = "\n".join(blocks(page, language))
        if "${KAFKA" in script:
            environment["KAFKA"] = request.getfixturevalue("broker").address
        printed += printed_by([*command, "-c", script], folder, environment)
    for line in "".join(blocks(page, "output")).splitlines():
        assert " ".join(line.partition("…")[0].split()) in " ".join(printed.split()), printed
