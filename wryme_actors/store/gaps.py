"""Zeroing the unused middle of a SQLite file's pages.

When SQLite packs a page afresh, the old copies of its rows stay between the page's pointers and its
contents, even with `secure_delete`. Only VACUUM would remove them, and that holds up every write
for as long as it takes to copy the store. The file format gives those bytes no meaning
(https://sqlite.org/fileformat2.html#b_tree_pages), so even a torn write of them harms nothing.
"""

import os
import struct

_HEADERS = {2: 12, 5: 12, 10: 8, 13: 8}  # the size of a b-tree page's header, by its first byte
_COUNT_AND_START = struct.Struct(">3xHH")


def can_tell_pages_apart(pages: int, auto_vacuum: int) -> bool:
    """Whether only b-tree pages can start with one of their four bytes.

    Other pages start with zeros or a page's number, whose first byte is below 2 unless the file is
    huge. But `auto_vacuum`, which an operator may have set, adds pages that start with 1 to 5.
    """
    return pages < 2**25 and not auto_vacuum


def zero(descriptor: int, page_size: int, first: int, count: int) -> None:
    """Pages count from 0. The caller must hold the write lock, with nothing in the log."""
    data, changed = os.pread(descriptor, count * page_size, first * page_size), False
    for page in range(0, len(data), page_size):
        if header := _HEADERS.get(data[page]):
            cells, content = _COUNT_AND_START.unpack_from(data, page)
            start, stop = page + header + 2 * cells, page + (content or 65_536)
            if start < stop <= page + page_size and data[start:stop] != bytes(stop - start):
                os.pwrite(descriptor, bytes(stop - start), first * page_size + start)
                changed = True
    if changed:
        os.fsync(descriptor)
