"""Both protocols, free of I/O: a transcript in and a request out; bytes in and an answer out."""
