"""What was committed, on its way to the actors, to waiting calls and to watchers."""
