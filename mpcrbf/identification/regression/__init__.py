"""The regression that needs no search, and the small model that it reduces to."""
