"""What is read off a PyMC model's graph. PyMC is imported only on first use."""
