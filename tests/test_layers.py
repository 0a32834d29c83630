"""A folder imports only from those below it."""

import re
from pathlib import Path

import pytest

MAY_IMPORT = {
    "schemas": set(),
    "connectors": {"schemas"},
    "producer": {"schemas", "connectors"},
    "analytics": {"schemas", "connectors"},
    "operators": {"schemas"},
    "embedded": {"schemas", "connectors", "producer", "analytics", "operators"},
    "flows": {"schemas", "connectors", "producer", "analytics", "operators", "embedded"},
    "service": {"schemas", "connectors", "producer", "analytics", "operators", "embedded", "flows"},
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_down(folder):
    files = list((Path(__file__).parent.parent / folder).rglob("*.py"))
    source = "".join(file.read_text() for file in files)
    assert files
    assert set(re.findall(r"(?:from|import) beliefwax\.(\w+)", source)) <= MAY_IMPORT[folder] | {
        folder
    }
