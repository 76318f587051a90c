"""What the application holds. A handle checks its input and asks the store."""
