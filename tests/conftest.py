import os
from pathlib import Path

import pytest

from square.cache import cache_dir


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the labelled data in ../shared")
    return folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUARE_CACHE", str(tmp_path / "cache"))
    return cache_dir()
