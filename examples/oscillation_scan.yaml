# Illustrative: a made-up search for neutrino appearance, on a grid of mixing and mass splitting.
# The signal is 3000 sin2_2theta <sin^2(1.27 dm2 L/E)> events, for L/E = 1 +- 0.25 km/GeV.
# A point is excluded where the limit on the signal strength falls below 1.
title: Neutrino oscillations (illustrative)
channels:
  appearance: {observed: 4, backgrounds: {beam: 5.2}}
scan:
  axes: [sin2_2theta, dm2]
  unit: ['', eV^2]
  points:
    - {at: [0.001, 0.01], signal: {appearance: 0.000514}}
    - {at: [0.001, 0.03], signal: {appearance: 0.00462}}
    - {at: [0.001, 0.1], signal: {appearance: 0.0511}}
    - {at: [0.001, 0.3], signal: {appearance: 0.434}}
    - {at: [0.001, 1], signal: {appearance: 2.51}}
    - {at: [0.001, 3], signal: {appearance: 1.44}}
    - {at: [0.001, 10], signal: {appearance: 1.5}}
    - {at: [0.01, 0.01], signal: {appearance: 0.00514}}
    - {at: [0.01, 0.03], signal: {appearance: 0.0462}}
    - {at: [0.01, 0.1], signal: {appearance: 0.511}}
    - {at: [0.01, 0.3], signal: {appearance: 4.34}}
    - {at: [0.01, 1], signal: {appearance: 25.1}}
    - {at: [0.01, 3], signal: {appearance: 14.4}}
    - {at: [0.01, 10], signal: {appearance: 15}}
    - {at: [0.1, 0.01], signal: {appearance: 0.0514}}
    - {at: [0.1, 0.03], signal: {appearance: 0.462}}
    - {at: [0.1, 0.1], signal: {appearance: 5.11}}
    - {at: [0.1, 0.3], signal: {appearance: 43.4}}
    - {at: [0.1, 1], signal: {appearance: 251}}
    - {at: [0.1, 3], signal: {appearance: 144}}
    - {at: [0.1, 10], signal: {appearance: 150}}
    - {at: [1, 0.01], signal: {appearance: 0.514}}
    - {at: [1, 0.03], signal: {appearance: 4.62}}
    - {at: [1, 0.1], signal: {appearance: 51.1}}
    - {at: [1, 0.3], signal: {appearance: 434}}
    - {at: [1, 1], signal: {appearance: 2510}}
    - {at: [1, 3], signal: {appearance: 1440}}
    - {at: [1, 10], signal: {appearance: 1500}}
levels: [90%]
