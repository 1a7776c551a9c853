"""How often the intervals of the re-enrollment period and of the horizons hold the truth.

    python -m scripts.period_coverage [--worlds FILE]

FILE is a Python file with more `WORLDS`, in the form that `tests/worlds.py` describes.
"""

import argparse
import runpy

from tests import worlds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", help="a Python file with more worlds")
    parser.add_argument("--subjects", type=int, nargs="+", default=[60, 300, 2000])
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()

    more = runpy.run_path(options.worlds)["WORLDS"] if options.worlds else {}
    seeds = range(options.first_seed, options.first_seed + options.studies)
    print("World, true period; for each size: % covered of period / at 5 / at 10, median width")
    for name, world in (more | worlds.WORLDS).items():
        cells = [
            "{period:.1%} / {at 5:.1%} / {at 10:.1%}, {width:.2f}".format_map(
                worlds.coverage(world, subjects, seeds)
            )
            for subjects in options.subjects
        ]
        print(
            f"| {name} | {world.period():.1f} | {' | '.join(cells)} |".replace("%", ""), flush=True
        )


if __name__ == "__main__":
    main()
