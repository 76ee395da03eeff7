# How examples/shape_card.txt is shown. Nothing here changes the fit.
title: A search for a narrow peak
parameter: {label: '$\mu$'}
samples:                           # in the order of the legend
  continuum: {label: 'Drell-Yan', colour: '#92DADD'}
channels:
  peak: {label: Signal region, axis: '$m_{\ell\ell}$', unit: GeV, edges: [100, 110, 120, 130, 140, 150]}
  control: Control region
nuisances: {lumi: Luminosity, norm: Drell-Yan rate, slope: Drell-Yan slope, resolution: Mass resolution}
