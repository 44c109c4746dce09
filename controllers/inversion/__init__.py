"""Control by partial inversion of the model's mixture."""
