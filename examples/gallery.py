"""The figures of the manual's gallery, from the inputs in this folder.

    python examples/gallery.py [FOLDER]

The figures go to FOLDER, or to the current one. The manual's are made with docs/figures.
"""

import sys
from pathlib import Path

from PIL import Image

import bayeslimits as bl
from bayeslimits.reporting import figures, labelled

here, folder = Path(__file__).parent, Path(sys.argv[1] if len(sys.argv) > 1 else ".")

card = bl.fit(labelled(bl.load(here / "shape_card.txt"), here / "shape_card_labels.yaml"))
ranking = bl.studies.ranking(card)
decay = bl.fit(bl.load(here / "double_beta.yaml"))
scan = bl.studies.scan(here / "mass_scan.yaml", asimov=True, workers=1)

drawn = {
    "stack": figures.plot_stack(bl.studies.stacks(card)[0]),
    "spectrum": figures.plot_stack(bl.studies.stacks(decay)[0]),
    "half-life": figures.plot_posterior(decay.posterior().in_terms_of("T")),
    "ranking": figures.plot_ranking(ranking),
    "correlations": figures.plot_correlations(ranking, most=6),
    "scan": figures.plot_scan(labelled(scan, here / "mass_scan_labels.yaml")),
}
for name, axes in drawn.items():
    figures.save_figure(axes, path := folder / f"{name}.png")
    # With a palette, a file is half the size.
    Image.open(path).convert("RGB").quantize().save(path, optimize=True)
    print("wrote", path)
