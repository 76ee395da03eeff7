# KATRIN's first campaign (2019): m^2 = -1.0 +0.9 -1.1 eV^2. Unequal errors make a split normal.
# KATRIN's own limit, m < 1.1 eV at 90%, comes from its full spectral fit.
title: Neutrino mass, KATRIN 2019
parameter:
  name: m2
  label: '$m_\nu^2$'
  unit: eV^2
  range: [0, inf]
  variables:
    m: {power: 0.5, unit: eV, label: '$m_\nu$'}
gaussian: {value: -1.0, sigma: +0.9-1.1}
levels: [90%]
