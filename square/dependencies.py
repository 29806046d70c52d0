"""Says how to get a package that is missing, as many are from the light install.

Import such a package inside the function that needs it. Commands, the server and the list of skipped files
all word a `ModuleNotFoundError` through `errors.first_line`, which comes here.
"""

_PYTORCH = "a model that runs on PyTorch"
# Packages that serve one purpose, so that one command installs them all. Each is named as pip knows it.
GROUPS = {
    "an MLLM": ("openai", "json-repair"),
    _PYTORCH: (
        "torch",
        "torchvision",
        "transformers",
        "accelerate",
        "num2words",
        "open_clip_torch",
        "qwen-vl-utils",
        "json-repair",
    ),
    "a filter or a catalogue": ("duckdb", "babel", "python-calamine", "ijson"),
    "this kind of picture": ("tifffile", "imagecodecs", "rawpy"),
    "a report": ("jinja2",),
    "a figure": ("matplotlib",),
    "a confidence interval": ("scipy",),
    "a video": ("av",),
}
_PIP_NAMES = {"open_clip": "open_clip_torch", "PIL": "pillow"}


def how_to_install(module: str) -> str:
    top_level = module.partition(".")[0]
    package = _PIP_NAMES.get(top_level, top_level.replace("_", "-"))
    for purpose, packages in GROUPS.items():
        if package in packages:
            advice = f"run `pip install {' '.join(packages)}`"
            if purpose == _PYTORCH:
                advice += " (with --precision fast, the default encoder needs none of these)"
            return f"{purpose} needs {package}, which is not installed; {advice}"
    return f"this needs {package}, which is not installed; run `pip install {package}`"
