"""From tests to decisions, findings and causes."""
