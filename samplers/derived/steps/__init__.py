"""The kinds of update. Each finds out whether it applies, and writes its part of the sweep."""
