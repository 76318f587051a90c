"""What is stored, and every change to it.

An *operation* is a plain function of a `Tx`, and of a window's `Row` if it is about one window.
The history writer runs many of them in one transaction, on either database. An operation may
raise a `WrymeError` only before it has changed anything.
"""
