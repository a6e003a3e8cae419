"""What draws are judged against: closed forms, PyMC runs and other draws."""
