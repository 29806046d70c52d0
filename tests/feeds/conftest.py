from pathlib import Path

import pytest

from square.catalogue.table import Table, store
from square.feeds.values import infer_types
from square.feeds.variants import read_variants


@pytest.fixture
def load(tmp_path):
    """Reads an export, by a layout if one is given. Returns its table, with `values(*columns)` by variant."""

    def read(text, layout=None, name="feed.csv"):
        path, layout_path = tmp_path / name, tmp_path / "mine.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        layout_path.write_bytes((layout or "").encode())
        with read_variants(path, layout=layout_path if layout else None) as variants:
            store(tmp_path / "copy.parquet", variants, infer_types(variants))
        return Loaded(tmp_path / "copy.parquet")

    return read


class Loaded(Table):
    def values(self, names):
        """For each variant, its values under these names. `pictures` gives the stems of its pictures."""
        stems, rows = [Path(name or "").stem for name in self.pictures()], []
        for n, record in enumerate(self.records(self.starts[:-1].tolist())):
            record = {name.lower(): value for name, value in record.items()}
            record["pictures"] = " ".join(stems[self.starts[n] : self.starts[n + 1]])
            rows.append(tuple(record[name] for name in names.split()))
        return rows
