"""Outside programs that some tests need."""

import os
import shutil

import pytest


def require_tool(name):
    """The program's path. Without it the test is skipped loudly, and in CI it fails."""
    if path := shutil.which(name):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is not on PATH", pytrace=False)
    pytest.skip(f"THIS TEST WAS NOT RUN: {name} is not on PATH")
