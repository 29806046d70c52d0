"""Rules for the page's and the report's scripts that their linter lacks."""

import re
from pathlib import Path

import pytest

import square

SCRIPTS = sorted(Path(square.__file__).parent.rglob("*.js"))


@pytest.mark.parametrize(
    "pattern",
    [
        pytest.param(r"\.on[a-z]+ *=(?!=)|\bon[a-z]{3,} *:", id="a handler that may cancel its event"),
        pytest.param(r"innerHTML|outerHTML|insertAdjacentHTML", id="text that becomes markup"),
    ],
)
def test_no_script_has(pattern):
    assert SCRIPTS
    assert [path.name for path in SCRIPTS if re.search(pattern, path.read_text(encoding="utf-8"))] == []
