"""Old names of captioning and of the verdict on results."""

MOVED: dict[str, str] = {}
RETIRED = {
    f"sqaf.fitting:{name}": (f"_compat.verdicts:{name}", "square.sqaf.fitting.verdicts")
    for name in ("PART", "WHOLE", "fitting", "standard")
}
ADAPTED: dict[str, str] = {}
