"""Static regression: EM, the EMRBF network and the classical RBF network."""
