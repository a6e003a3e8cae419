"""The Markov chain engines: Gibbs and Metropolis–Hastings."""
