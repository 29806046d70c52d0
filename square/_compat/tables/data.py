"""Old names of catalogues, feeds, data sets, evaluation, galleries and the cache's upkeep."""

MOVED = {
    "catalogue.joined": "catalogue.lookup",
    "catalogue.joined:best_of_each": "gallery.scope:best_of_each",
    "catalogue.joining": "catalogue.matching",
    "gallery.lance": "gallery.approximate",
    "gallery.metadata": "catalogue.metadata",
    "runs.comparing": "papers.comparing",
    "runs.design": "papers.design",
    "runs.experiment": "papers.experiment",
    "runs.systems": "papers.systems",
    "runs:compare": "papers.comparing:compare",
    "runs:figure": "papers.comparing:figure",
    "scoring": "gallery.scoring",
    "upkeep": "maintenance",
    "upkeep.contents": "maintenance.contents",
    "upkeep.pruning": "maintenance.pruning",
    "web.cases": "evaluation.report.cases",
    "web.report": "evaluation.report.page",
}
RETIRED = {
    "catalogue.reading": ("_compat.csv_catalogue", "square.feeds"),
    "catalogue.released": ("_compat.csv_catalogue", "square.feeds"),
    "catalogue.table:write_table": ("_compat.csv_catalogue:write_table", "square.catalogue.table.store"),
    "catalogue.values": ("_compat.csv_catalogue", "square.feeds"),
}
ADAPTED: dict[str, str] = {}
