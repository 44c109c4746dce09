"""Excitation, the closed loop, scenarios and their results."""
