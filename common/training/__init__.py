"""The base module, its callbacks and the fast path."""
