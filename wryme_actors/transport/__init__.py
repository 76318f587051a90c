"""Reaching a shop: finding it, waiting in line for it, HTTP, and framing its events."""
