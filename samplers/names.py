"""The samplers' names. `truedraw --help` reads them, so nothing is imported here."""

METHODS = ("gibbs", "metropolis", "cavi", "rejection")
