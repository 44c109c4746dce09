"""The kinds of model that are tried, as the user sees them, from the simplest up."""

LINEAR, CURVES = "linear", "static curves"
JOINT, POPULATIONS = "linear, joint", "populations"
FREE_RUN = ", free run"
"""Ends the name of either of those last two, if it was fitted to free runs."""
ONE_STEP, AVERAGED = "linear, joint, one step", "populations, averaged"

LINEAR_RUNGS = (LINEAR, JOINT, JOINT + FREE_RUN, ONE_STEP)
NETWORKS = (POPULATIONS, POPULATIONS + FREE_RUN, AVERAGED)
RUNGS = (*LINEAR_RUNGS, CURVES, *NETWORKS)
