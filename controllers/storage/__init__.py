"""The controller file."""
