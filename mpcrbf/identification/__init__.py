"""From records to a Model: screening, candidates, training, selection and validation."""
