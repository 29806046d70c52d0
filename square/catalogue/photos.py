"""Each picture's own facts as columns, beside its catalogue's."""

from collections.abc import Sequence

import numpy as np

from square.catalogue.queryable import QueryableTable, lock_down
from square.catalogue.table import Table
from square.facts.table import COLUMNS, UNRATED, Facts, completed
from square.feeds.sql import connect
from square.gallery.exact import Positions
from square.system.progress import readable

_EXPRESSIONS = {
    "taken": "taken::DATE",
    "taken_from": "nullif(taken_from, '')",
    "camera": "nullif(camera, '')",
    "rating": f"nullif(rating, {UNRATED})",
    "keywords": "nullif(keywords::VARCHAR, '')",
    "latitude": "nullif(latitude, 'NaN')",
    "longitude": "nullif(longitude, 'NaN')",
    "width": "if(width > 0, width, NULL)",
    "height": "if(width > 0, height, NULL)",
    "duration": "nullif(duration, 'NaN')",
    "folder": "folder",
}
_NOTES = {"taken": "taken is a date, so write taken >= '2024-06-30', or year(taken) = 2024"}


class PhotoTable(QueryableTable):
    """Row `n` is the picture at `positions[n]`, with the catalogue's link `n` if it has that many."""

    def __init__(
        self,
        ids: Sequence[str],
        facts: Facts,
        table: Table | None,
        positions: Positions,
        columns: Sequence[str] = COLUMNS,
    ) -> None:
        db = table.cursor() if table else lock_down(connect())
        catalogue_columns = table.columns if table else []
        # A catalogue's column hides a photo's of the same name.
        photo_columns = [name for name in columns if name not in map(str.lower, catalogue_columns)]
        facts = completed(facts)
        given = {name: facts[name][positions] for name in COLUMNS if name != "folder"}
        given["taken"] = given["taken"].astype("M8[us]")
        for name in ("taken_from", "camera"):
            given[name] = np.char.decode(given[name], errors="ignore").astype(object)
        given["folder"] = np.array([readable(ids[n].rpartition("/")[0]) for n in positions.tolist()], object)
        db.register("given", given)
        selected = ", ".join(f"{sql} AS {name}" for name, sql in _EXPRESSIONS.items())
        db.execute(f"CREATE TEMP TABLE photos AS SELECT {selected} FROM given")
        db.execute("CREATE TEMP TABLE moments AS SELECT taken AS __moment FROM given")
        db.unregister("given")
        shown, source = [f"photos.{name}" for name in photo_columns], "photos"
        if table:
            shown, source = ["products.*", *shown], "memory.main.catalogue AS products POSITIONAL JOIN photos"
        db.execute(f"CREATE TEMP VIEW catalogue AS SELECT {', '.join(shown)} FROM {source}")
        self._has_taken = "taken" in photo_columns
        notes, undated = (table.notes, table.undated) if table else ({}, ())
        super().__init__(db, [*catalogue_columns, *photo_columns], {**_NOTES, **notes}, undated)

    def _with_times(self, statement: str) -> str:
        """`taken` is a day, so that `<= '2024-06-30'` includes that afternoon, unless a time is named."""
        timed = "(SELECT catalogue.* REPLACE (__moment AS taken) FROM catalogue POSITIONAL JOIN moments)"
        return statement.removesuffix("catalogue") + timed if self._has_taken else statement
