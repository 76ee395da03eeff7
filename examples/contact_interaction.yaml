# Illustrative: made-up counts in three bins of momentum transfer.
# The parameter is eta = eps / Lambda^2, with eps = +1 or -1. The term linear in eta is interference with
# the standard process, so the signal can be negative.
# Lambda = eta^(-1/2) exists for one sign at a time: --range 0 inf selects eps = +1.
title: Contact interaction (illustrative)
parameter:
  name: eta
  label: '$\epsilon / \Lambda^2$'
  unit: TeV^-2
  range: [-inf, inf]
  variables:
    Lambda: {power: -0.5, unit: TeV, label: '$\Lambda$'}
channels:
  low_q2:
    observed: 318
    signal: {formula: -95*eta + 140*eta^2}
    backgrounds: {standard: 325}
  mid_q2:
    observed: 61
    signal: {formula: -52*eta + 210*eta^2}
    backgrounds: {standard: 57}
  high_q2:
    observed: 7
    signal: {formula: -14*eta + 160*eta^2}
    backgrounds: {standard: 6.2}
systematics:
  luminosity: {size: 2%, affects: ['*/*']}
  parton_densities:
    affects: {low_q2/standard: 3%, mid_q2/standard: 5%, high_q2/standard: 8%}
