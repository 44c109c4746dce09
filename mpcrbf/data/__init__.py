"""Records of inputs and outputs, the file reader, and ARMA windows."""
