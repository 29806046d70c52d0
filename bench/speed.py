"""Prints the speed table: python bench/speed.py [GROUP...]. Run it on an idle machine."""

import importlib
import sys
import tempfile
from pathlib import Path

GROUPS = [path.stem.removeprefix("speed_") for path in sorted(Path(__file__).parent.glob("speed_*.py"))]

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"choose from {', '.join(GROUPS)}")
    print("| Work | Baseline | Baseline's time | square's time | Result | Note |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="square-bench-") as work:
        for group in sys.argv[1:] or GROUPS:
            for row in importlib.import_module(f"speed_{group}").rows(Path(work)):
                print(row, flush=True)
