"""Independent draws: rejection and its relatives."""
