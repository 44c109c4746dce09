"""Learned dynamic models: identification, estimation, validation and storage."""
