"""KOTO's two runs as separate results: their combination, its dependence on the prior, and a Bayes factor."""

import bayeslimits as bl

BR = bl.Parameter("BR")
earlier = bl.fit(bl.Poisson(3, bl.LogNormal(1.22, 0.26), bl.LogNormal(1.389e9, 1.28e8), parameter=BR))
later = bl.fit(bl.Poisson(0, bl.LogNormal(0.252, 0.081), bl.LogNormal(1.072e9, 9.6e7), parameter=BR))
both = bl.combine([earlier, later])

print(f"90% limit from the product of the curves: {both.posterior().upper_limit(0.9):.4g}")
print(f"and with the earlier result as the prior: {later.posterior(earlier.posterior()).upper_limit(0.9):.4g}")
print(f"Sensitivity bound: {both.sensitivity_bound():.2g}")
print(f"Bayes factor for a signal of the order of 1e-9: {both.bayes_factor('half-normal:1e-9'):.2f}")
print(bl.studies.prior_sensitivity(both, cl=0.9).verdict)
