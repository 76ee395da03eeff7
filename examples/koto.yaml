# KOTO's search for K_L -> pi0 nu nubar: arXiv:2012.07571 (2016-2018 data) and arXiv:2411.11237 (2021 data).
# Each signal is the inverse of the published single-event sensitivity, 7.20e-10 and 9.33e-10.
# Statistical and systematic errors are added in quadrature, unequal ones after averaging.
# The runs are taken as independent, so this combination is not a KOTO result.
title: KOTO, 2016-2018 and 2021
parameter:
  name: BR
  label: '$\mathcal{B}(K_L \to \pi^0 \nu \bar\nu)$'
channels:
  2016-2018:
    observed: 3
    signal: 1.389e9 +- 9.2%
    backgrounds: {background: 1.22 +- 0.26}
  2021:
    observed: 0
    signal: 1.072e9 +- 9.0%
    backgrounds: {background: 0.252 +- 0.081}
levels: [90%]
