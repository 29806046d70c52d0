"""Names the rows of a table or a figure, so that no two read the same."""

from collections.abc import Sequence
from dataclasses import replace

from more_itertools import all_unique, map_reduce

from square.papers.systems import System
from square.system.files import fingerprint

# These settings get a column whenever they differ, even between rows that have different names.
_ALWAYS_SHOWN = ("precision", "captions style")


def disambiguate(systems: Sequence[System]) -> list[System]:
    """Drops repeats. Where systems have the same names, the settings that differ become names too."""
    systems = _without_repeats(systems)

    def values_of(setting: str) -> set[str]:
        return {system.settings[setting] for system in systems if setting in system.settings}

    def distinct_rows(settings: Sequence[str]) -> int:
        rows = {
            (system.data_key, system.label, *system.names.items(), *map(system.settings.get, settings))
            for system in systems
        }
        return len(rows)

    shown = [setting for setting in _ALWAYS_SHOWN if len(values_of(setting)) > 1]
    for setting in dict.fromkeys(setting for system in systems for setting in system.settings):
        if distinct_rows([*shown, setting]) > distinct_rows(shown):
            shown.append(setting)
    named = []
    for system in systems:
        added = {setting: system.settings[setting] for setting in shown if setting in system.settings}
        named.append(replace(system, names=system.names | added))
    return named


def _without_repeats(systems: Sequence[System]) -> list[System]:
    """A forked run holds a copy of its earlier stages. One copy stays for each label, or else the first."""

    def identity(system: System) -> str:
        scores = system.scores
        return fingerprint([system.data_key, system.names, system.settings, scores.overall, scores.per_query])

    kept = []
    for copies in map_reduce(systems, identity).values():
        labelled = {system.label: system for system in reversed(copies) if system.label}
        kept += list(reversed(labelled.values())) or copies[:1]
    return kept


def row_names(systems: Sequence[System]) -> tuple[list[dict[str, str]], dict[str, str]]:
    """Each row's names by column, as few as tell the rows apart, and the names that all rows share."""
    shared, varying = {}, []
    for column in dict.fromkeys(name for system in systems for name in system.names if name != "method"):
        values = {system.names[column] for system in systems if column in system.names}
        if len(values) == 1:
            shared[column] = values.pop()
        else:
            varying.append(column)
    rows = [(system, {"method": system.label or system.names["method"]}) for system in systems]

    def are_distinct() -> bool:
        return all_unique((system.data_key, *names.items()) for system, names in rows)

    if not all(system.label for system in systems) or not are_distinct():
        for system, names in rows:
            names |= {column: system.names.get(column, "") for column in varying}
    if not are_distinct():
        for system, names in rows:
            names["settings"] = system.names["method"]
    if not are_distinct():
        for system, names in rows:
            names["run"] = system.origin
    return [names for _, names in rows], shared
