"""Signals, the Plant and Controller interfaces, and the System form of dynamics."""
