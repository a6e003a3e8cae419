"""Hand-written samplers for small Bayesian models: RIGHT ones, and WRONG ones with one bug each."""

import blind_discrete
import blind_hierarchical
import blind_regression
import blind_time

_CASES = blind_regression.CASES | blind_hierarchical.CASES | blind_discrete.CASES | blind_time.CASES

RIGHT = {name: case for name, case in _CASES.items() if not case.culprits}
WRONG = {name: case for name, case in _CASES.items() if case.culprits}
