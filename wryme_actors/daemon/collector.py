"""Python's garbage collector, tuned for a process that does nothing but serve."""

import gc

# A turn leaves almost no cycles, but holds some hundreds of objects while it runs. By default the
# collector would walk all of those again after every 700 new ones.
_NEW_OBJECTS = 10_000


def tune() -> None:
    """Call this once all is imported. It affects the whole process, so the library never does."""
    gc.collect()
    gc.freeze()  # Modules and classes are never garbage, so no collection need look at them.
    gc.set_threshold(_NEW_OBJECTS)
