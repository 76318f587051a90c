"""What happened in a window, and the rules for replaying it. No I/O, and no clock."""
