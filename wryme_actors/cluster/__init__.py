"""Several nodes on one PostgreSQL store: each one's lease, and which of them runs a window."""
