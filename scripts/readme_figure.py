"""Draw the README's picture: the demo's band plot, under a strip of one drawn face as it ages.

faceage demo out=demo && python -m scripts.readme_figure demo
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from faceage.synthetic.cohort import sittings
from faceage.synthetic.drawing import photograph


def main() -> None:
    plot = Image.open(Path(sys.argv[1], "figures/band_B_T.png")).convert("RGB")
    sitting = replace(sittings(2, seed=0)[-1], quality=100)
    faces = [
        photograph(replace(sitting, lapse_years=years))[10:180] for years in np.linspace(0, 16, 9)
    ]
    strip = Image.fromarray(np.hstack(faces))
    strip.thumbnail((plot.width - 100, plot.height))
    picture = Image.new("RGB", (plot.width, plot.height + strip.height + 10), "white")
    picture.paste(strip, (90, 0))
    picture.paste(plot, (0, strip.height + 10))
    picture.save("docs/images/demo.png", optimize=True)


if __name__ == "__main__":
    main()
