"""The cost of everything in an old store, beside its cost in a young one."""
