"""Model-predictive control: its settings, its problem and its solvers."""
