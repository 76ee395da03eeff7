# The number of light neutrinos from Mark II: G. S. Abrams et al., Phys. Rev. Lett. 63 (1989) 2173,
# as quoted by R. D. Cousins, "Why isn't every physicist a Bayesian?", Am. J. Phys. (1995).
# Three kinds were already known, and the number is whole.
title: Light neutrinos, Mark II 1989
parameter:
  name: N
  label: '$N_\nu$'
  range: [3, inf]
  integer: true
gaussian: {value: 2.8, sigma: 0.6}
levels: [95%]
