"""Each built-in model's hand-written densities, conditionals and updates. None uses `exact()`."""
