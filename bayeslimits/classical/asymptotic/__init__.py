"""The CLs limit and the significance from asymptotic formulas, as the LHC experiments define them."""
