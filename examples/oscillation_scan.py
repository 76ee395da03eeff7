"""Illustrative: a made-up search for neutrino appearance, as D'Agostini's two-dimensional R-function.

The signal is proportional to the mixing, so that is the parameter, and only the mass splitting is scanned.
oscillation_scan.yaml is the same search as a grid over both.
"""

import numpy as np

import bayeslimits as bl

EVENTS_AT_FULL_CONVERSION = 3000
L_OVER_E, SPREAD = 1.0, 0.25  # km/GeV


def conversion(dm2):
    """sin^2(1.27 dm2 L/E), averaged over a Gaussian in L/E."""
    phase = 2 * 1.27 * dm2
    return (1 - np.cos(phase * L_OVER_E) * np.exp(-((phase * SPREAD) ** 2) / 2)) / 2


mixing = bl.Parameter("sin2_2theta", upper=1.0, label=r"$\sin^2 2\theta$")
models = {
    dm2: bl.Poisson(
        observed=4, background=5.2, sensitivity=EVENTS_AT_FULL_CONVERSION * conversion(dm2), parameter=mixing
    )
    for dm2 in np.geomspace(0.05, 20, 14)
}
scan = bl.studies.scan(models, axes="dm2", units="eV^2", level=0.9, expected=False)

print("dm2 [eV^2]   sensitivity bound   R at a mixing of 0.003")
for r in scan.r_function([0.003]):
    print(f"{float(r.dm2):10.3g} {float(r.sensitivity_bound):19.2g} {r.item():24.2g}")
