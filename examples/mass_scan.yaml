# Illustrative: made-up counts, and the signal that a model predicts at each mass.
# A mass is excluded where the limit on the signal strength falls below 1.
title: Scan over a mass (illustrative)
channels:
  loose: {observed: 23, backgrounds: {standard: 20.5 +- 2.4}}
  tight: {observed: 2, backgrounds: {standard: 2.8 +- 0.7}}
systematics:
  luminosity: {size: 2.5%, affects: ['*/signal']}
scan:
  axis: mass
  unit: GeV
  points:
    200: {loose: 61 +- 10%, tight: 8.4 +- 12%}
    300: {loose: 27 +- 10%, tight: 9.2 +- 12%}
    400: {loose: 11.5 +- 10%, tight: 6.3 +- 12%}
    500: {loose: 4.9 +- 10%, tight: 3.5 +- 12%}
    600: {loose: 2.1 +- 10%, tight: 1.8 +- 12%}
    700: {loose: 0.9 +- 10%, tight: 0.9 +- 12%}
levels: [95%]
