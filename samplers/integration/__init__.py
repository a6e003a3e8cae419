"""Monte Carlo integration: control variates and importance sampling."""
