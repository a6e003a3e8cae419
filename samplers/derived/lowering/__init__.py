"""From PyTensor's graphs to expressions over rows."""
