"""The two ways from a run in this process to its destination. Both use the one mapping."""
