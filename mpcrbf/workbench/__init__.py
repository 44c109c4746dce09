"""Scenario scripts, trials, tuning, regression checks and reports."""
