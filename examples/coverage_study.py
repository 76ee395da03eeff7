"""Coverage of upper limits: exactly for a known background, from toys with systematics, and for a rule of one's own."""

import numpy as np

import bayeslimits as bl
from bayeslimits.validation import belt, coverage

true = np.linspace(0.5, 10, 20)

print("A known background of 1.2 events, summed over every count:")
for prior in ("flat", "jeffreys"):
    result = coverage(bl.Poisson(None, background=1.2), true, interval="upper", prior=prior)
    print(f"  {result.label}. {result.verdict}")

print("With an uncertain background and sensitivity, from toys:")
search = bl.Poisson(None, background=bl.LogNormal(1.2, 0.3), sensitivity=bl.LogNormal(1, 0.1))
result = coverage(search, [2, 4, 6], interval="upper", toys=2000)
print(f"  {result.label}. {result.verdict}")


def ignoring_the_error(toys):
    """The textbook limit in events, over the sensitivity that each toy measured."""
    events = belt(bl.Poisson(None), toys.observed[0], method="garwood", interval="upper").upper
    return 0, events / toys.auxiliary["sensitivity"]


print("Cousins's paradox: ignoring a 10% error on the sensitivity covers more than 90%, not less:")
uncertain = bl.Poisson(None, sensitivity=bl.Normal(1, 0.1))
result = coverage(uncertain, [2.28, 2.32], interval="upper", method=ignoring_the_error, toys=100_000)
for value, share, error in zip(result.true, result.coverage, result.error, strict=True):
    print(f"  at {value}: {share:.1%} ± {error:.1%}")
