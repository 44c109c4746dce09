"""The model file: JSON with a format version, and nothing but names and numbers."""
