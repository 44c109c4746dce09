"""The lower rungs: a low-order response with dead time for each channel, and static curves."""
