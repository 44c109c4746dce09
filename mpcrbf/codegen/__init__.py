"""Declared buffers, calling CasADi on them, and the compiler with its cache."""
