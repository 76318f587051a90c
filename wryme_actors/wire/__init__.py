"""The protocols, free of I/O: a transcript becomes a request, and events become an answer."""
