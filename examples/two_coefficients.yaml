# Two coefficients of an effective theory. The total rate is quadratic in both, so the data allow a ring.
title: Two operators in one cross-section
parameters:
  cW: {range: [-inf, inf], label: '$c_W$'}
  cB: {range: [-inf, inf], label: '$c_B$'}
channels:
  total:
    observed: 431
    signal: {formula: '90*cW + 30*cW^2 + 45*cB^2'}
    backgrounds: {standard: 400 +- 2%}
  forward:
    observed: 148
    signal: {formula: '6*cB - cW'}
    backgrounds: {standard: 150}
levels: [1sigma, 95%]
