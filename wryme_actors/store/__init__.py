"""What is stored, and every change to it.

An *operation* is a plain function of a `Tx`, and of a window's `Row` if it is about one window.
The history writer runs many that change the store in one transaction, on either database. The
reader runs those that only look. An operation may raise a `WrymeError` only before it has changed
anything.
"""
