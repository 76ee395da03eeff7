# The Particle Data Group's average of the electron neutrino's squared mass, Phys. Rev. D 50 (1994) 1173,
# as quoted by R. D. Cousins, "Why isn't every physicist a Bayesian?", Am. J. Phys. (1995).
title: Neutrino mass, PDG 1994
parameter:
  name: m2
  label: '$m_\nu^2$'
  unit: eV^2
  range: [0, inf]
  variables:
    m: {power: 0.5, unit: eV, label: '$m_\nu$'}
gaussian: {value: -54, sigma: 30}
levels: [90%, 95%]
