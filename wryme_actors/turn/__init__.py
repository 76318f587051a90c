"""One turn: the loop, and the parts that it is made of. A window runs it as a child task."""
