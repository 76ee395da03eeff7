"""D'Agostini's six boxes: one holds 0 to 5 white balls among five, and balls are drawn from it and put back.

The posterior after each draw is the prior for the next. Three people start from different priors.
"""

import pymc as pm

import bayeslimits as bl


def likelihood_of(is_white):
    with pm.Model() as model:
        white = pm.DiscreteUniform("white", 0, 5)
        pm.Bernoulli("draw", p=white / 5, observed=is_white)
    return bl.fit(model, poi="white")


likelihoods = {"black": likelihood_of(False), "white": likelihood_of(True)}
for start in ("flat", "binomial:5,0.5", "0.5*flat+0.5*binomial:5,0.5"):
    print(f"P(0 to 5 white balls), starting from {start}")
    belief = start
    for colour in ("black", "black", "black", "white", "black"):
        belief = likelihoods[colour].posterior(belief)
        print(f"  after {colour}:", *(f"{chance:.3f}" for chance in belief.pdf(range(6))))
