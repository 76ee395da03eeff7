"""KOTO's two runs: the posterior with its limit, and the R-function of each run and of both.

    python examples/figures.py [FOLDER]

The figures go to FOLDER, or to the current one. The README's are made with docs/figures.
"""

import sys
from pathlib import Path

import bayeslimits as bl
from bayeslimits.reporting import figures

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
model = bl.load(Path(__file__).with_name("koto.yaml"))
both = bl.fit(model)
earlier, later = (bl.fit(model.without_bins([other])) for other in (1, 0))

drawn = {
    "koto-posterior.png": figures.plot_posterior(both.posterior(), 0.9),
    "koto-r-function.png": figures.plot_r_function({"2016-2018": earlier, "2021": later}, combined=both),
}
for name, ax in drawn.items():
    figures.save_figure(ax, folder / name)
    print("wrote", folder / name)
