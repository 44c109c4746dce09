"""Signals, the Plant and Controller interfaces, and compiling and calling CasADi."""
