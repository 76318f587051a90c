"""Shops, stations and limits, checked when they are made, and the files that hold them."""
