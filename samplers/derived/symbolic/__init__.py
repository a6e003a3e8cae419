"""A log density as algebra over rows, in which the form of a conditional can be proved."""
