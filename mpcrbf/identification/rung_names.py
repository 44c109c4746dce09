"""The kinds of model that are tried, as the user sees them, from the simplest up."""

LINEAR, REGRESSION, CURVES = "linear", "regression", "static curves"
JOINT, POPULATIONS = "linear, joint", "populations"
AVERAGED = "populations, averaged"
FREE_RUN = ", free run"
"""Ends the name of either of those last two, if it was fitted to free runs."""

LINEAR_RUNGS = (LINEAR, REGRESSION, JOINT, JOINT + FREE_RUN)
NETWORKS = (POPULATIONS, POPULATIONS + FREE_RUN, AVERAGED)
RUNGS = (LINEAR, CURVES, *LINEAR_RUNGS[1:], *NETWORKS)
