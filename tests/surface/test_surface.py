"""What docs/design.md says will keep working."""

import re
from importlib import import_module
from pathlib import Path

from docs.python_reference import PACKAGES
from tests.surface.present import promised, surface

DESIGN = Path(__file__).parents[2] / "docs" / "design.md"


def test_nothing_that_was_promised_is_gone():
    present = surface()
    assert promised().keys() - present.keys() == set()
    gone = {thing: set(parts) - set(present[thing]) for thing, parts in promised().items()}
    assert {thing: parts for thing, parts in gone.items() if parts} == {}


def test_the_design_lists_every_python_name():
    rows = re.findall(r"^\| `(beliefwax\.\w+)` \|(.*)", DESIGN.read_text(), re.MULTILINE)
    listed = {package: set(re.findall(r"`(\w+)`", names)) for package, names in rows}
    packages = (*PACKAGES, "beliefwax.operators")
    assert listed == {name: set(import_module(name).__all__) for name in packages}
