"""The command that shows and prunes the cache."""

from typing import Annotated

from typer import Argument

from square.cli import options as o
from square.cli.groups import command, flag
from square.errors import SquareError


@command
def cache(
    action: Annotated[
        str | None,
        Argument(help="Frees what no folder or run uses, but no MLLM's answer.", metavar="[prune]"),
    ] = None,
    forget_missing: Annotated[
        bool, flag("Also prune the folders and runs that are no longer there.", None, "--forget-missing")
    ] = False,
    cache: o.Cache = None,
) -> None:
    """Show what the cache holds, or prune it."""
    from square.evaluation.tables import Cell, Table
    from square.maintenance.contents import contents
    from square.maintenance.pruning import prune
    from square.system.cache import cache_dir

    if action not in (None, "prune") or (forget_missing and not action):
        raise SquareError("give `square cache`, or `square cache prune` with or without --forget-missing")
    folder = cache_dir(cache)
    if action:
        print(f"Freed {prune(folder, forget_missing) / 1e6:,.2f} MB in {folder}.")
        return
    parts = contents(folder)
    rows: list[list[Cell]] = []
    for part in parts:
        unused = part.kind == "vectors" and not part.users
        rows.append([part.kind, part.size / 1e6, "nothing" if unused else ", ".join(part.users)])
    total = f"{sum(part.size for part in parts) / 1e6:,.2f} MB in {folder}"
    print(Table(["holds", "MB", "used by"], rows, [total]), end="")
