"""The actors, one to a module, and the parts of a turn. docs/architecture.md draws them."""
