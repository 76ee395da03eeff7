# Illustrative: made-up counts in the manner of the Higgs searches at LEP, where the signal dies away
# towards the kinematic limit. The parameter is the mass itself, and the data say nothing beyond the table.
title: Search against a mass (illustrative)
parameter: {name: mH, label: '$m_H$', unit: GeV}
channels:
  four_jets:
    observed: 5
    signal:
      table: {80: 34, 85: 27, 90: 19, 95: 10.5, 98: 5.2, 100: 2.1, 102: 0.6, 105: 0.1, 110: 0}
    backgrounds: {continuum: 5.8 +- 0.6}
  missing_energy:
    observed: 1
    signal:
      table: {80: 12, 85: 9.6, 90: 6.7, 95: 3.8, 98: 1.9, 100: 0.8, 102: 0.25, 105: 0.05, 110: 0}
    backgrounds: {continuum: 1.7 +- 0.3}
systematics:
  efficiency: {size: 5%, affects: ['*/signal']}
