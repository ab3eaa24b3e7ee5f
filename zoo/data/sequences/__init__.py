"""Data that a user holds in Python: sequences of pictures with their targets."""
