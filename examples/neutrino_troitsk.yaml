# The Troitsk tritium experiment, arXiv:1108.5034, which gives a Bayesian limit of m < 2.12 eV at 95%.
# That limit comes from a fuller fit, so a Gaussian in the squared mass only comes close to it.
title: Neutrino mass, Troitsk 2011
parameter:
  name: m2
  label: '$m_\nu^2$'
  unit: eV^2
  range: [0, inf]
  variables:
    m: {power: 0.5, unit: eV, label: '$m_\nu$'}
gaussian: {value: -0.67, sigma: 2.53}
levels: [95%]
