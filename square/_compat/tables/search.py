"""Old names of queries, the pipeline, folders, runs, commands and the server."""

MOVED = {
    "cli.benchmarks:compare": "cli.papers:compare",
    "data:Box": "item:Box",
    "data:MAX_TEXT": "query:MAX_TEXT",
    "data:TASKS": "query:TASKS",
    "data:Traits": "query:Traits",
    "data:View": "item:View",
    "data:WHOLE": "item:WHOLE",
    "demo": "cli.demo",
    "gallery.folder": "folder.updating",
    "gallery.manifest": "folder.manifest",
    "gallery.scan": "folder.scan",
    "gallery.settings": "folder.settings",
    "runs.asking": "runs.plans",
    "runs.asking:answer_status": "runs.record:answer_status",
    "runs.folder": "runs.record",
    "sheet": "cli.sheet",
    "web.pictures": "web.library",
}
RETIRED = {
    "aliases": ("_compat.old_aliases", "nothing: square installs its old names itself"),
}
ADAPTED: dict[str, str] = {}
