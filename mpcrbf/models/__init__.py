"""The kinds of dynamics, the Model that users hold, and its stored format."""
