"""What the engines need to know about a user's own `pm.Model`, found from its graph.

`reader` checks the model and takes out the parameter's prior. `priors` finds each variable's range and rough shape,
and `blocks` chooses the values that the engines move, asking the data where a prior says nothing.
"""
