"""The actors, one to a module. docs/architecture.md draws them and their channels.

Each module holds an actor's messages, its loop, and the handle through which others send to it.
"""
