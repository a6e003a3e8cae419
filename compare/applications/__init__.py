"""Models applied to data: the classifier and the smoother."""
