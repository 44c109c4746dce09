"""Records of inputs and outputs, and their ARMA windows."""
