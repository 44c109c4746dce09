"""The upper rungs: networks of gated populations, which predict several outputs together."""
