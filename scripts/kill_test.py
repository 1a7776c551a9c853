"""Kill a study at random moments, run it again, and compare its results with an unbroken run's.

python -m scripts.kill_test [--kills 20] data=fgnet data.path=FOLDER matcher.weights=FILE
"""

import argparse
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def start(words: list[str], folder: Path) -> subprocess.Popen:
    places = [f"out={folder / 'run'}", f"cache={folder / 'cache'}"]
    command = [sys.executable, "-m", "faceage", "evaluate", *words, *places]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def results(folder: Path) -> dict:
    return json.loads((folder / "run/results.json").read_bytes()) | {"seconds": None}


def largest_difference(a: object, b: object) -> float:
    """Between the numbers of two results; infinite if anything else differs."""
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        return largest_difference(list(a.values()), [b[key] for key in a])
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return max(map(largest_difference, a, b), default=0)
    if isinstance(a, float) and isinstance(b, float):
        return abs(a - b) / max(1, abs(a))
    return 0 if a == b else math.inf


def kill_and_rerun(words: list[str], folder: Path, moment: float) -> dict:
    process = start(words, folder)
    time.sleep(moment)
    process.kill()
    process.wait()
    if not (folder / "run").exists() and start(words, folder).wait():
        sys.exit(f"The run after a kill at {moment:.1f} s failed.")
    return results(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("words", nargs="+", help="the settings of faceage evaluate")
    options, moments, differences = parser.parse_args(), random.Random(0), []
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        if start(options.words, Path(scratch, "unbroken")).wait():
            sys.exit("The unbroken run failed. Try faceage evaluate with these settings.")
        seconds, expected = time.monotonic() - began, results(Path(scratch, "unbroken"))
        for number in range(options.kills):
            moment = moments.uniform(0, seconds)
            found = kill_and_rerun(options.words, Path(scratch, str(number)), moment)
            differences.append(largest_difference(found, expected))
            print(
                f"killed at {moment:5.1f} of {seconds:.1f} s: differs by {differences[-1]:.2g}",
                flush=True,
            )
    sys.exit(max(differences) > 1e-6)


if __name__ == "__main__":
    main()
