"""A controller as C."""
