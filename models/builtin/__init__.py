"""The six built-in models, each with its PyMC declaration and its closed form."""
