# Illustrative: made-up counts. A control region sets the size of the top background in two signal regions.
title: Search with a control region (illustrative)
parameter: {name: sigma, label: '$\sigma$', unit: fb}
channels:
  low_met:
    observed: 14
    signal: 2.4
    backgrounds: {top: 9.1, fakes: {sideband: 12, tau: 5}}
  high_met:
    observed: 3
    signal: 3.1
    backgrounds: {top: 1.9, diboson: 0.8 +- 0.3}
  top_control:
    observed: 212
    backgrounds: {top: 188, diboson: 6 +- 2}
systematics:
  luminosity: {size: 2%, affects: ['*/signal', '*/diboson'], group: detector}
  jet_energy:
    affects: {'*_met/signal': 6%, low_met/top: -4%, high_met/top: 9%}
    group: detector
  top_modelling: {size: {down: 0.85, up: 1.25}, affects: ['*_met/top'], group: theory}
normalisations:
  top_scale: {affects: ['*/top'], range: [0, 5]}
