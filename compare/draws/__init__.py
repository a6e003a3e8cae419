"""What needs only the draws: matching by name, warm-up, screening and diagnostics."""
