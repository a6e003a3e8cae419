"""CAVI's updates and ELBO, for models whose conditionals are all conjugate."""
