# Six measurements of the charged kaon's mass, of which the two most precise disagree.
# The values, and the sceptical model, are those of G. D'Agostini, arXiv:2001.03466.
title: Charged kaon mass
parameter: {name: m, label: '$m_{K^\pm}$', unit: MeV}
measurements:
  Backenstoss 1973: 493.691 +- 0.040
  Cheng 1975: 493.657 +- 0.020
  Barkov 1979: 493.670 +- 0.029
  Lum 1981: 493.640 +- 0.054
  Gall 1988: 493.636 +- 0.011
  Denisov 1991: 493.696 +- 0.007
sceptical: true
