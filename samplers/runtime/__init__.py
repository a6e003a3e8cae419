"""What every engine runs on: chains, seeds, starts, compiling and progress."""
