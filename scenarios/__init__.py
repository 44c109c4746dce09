"""Bundled scenarios. Each script defines `scenario`, and is an example to copy."""
