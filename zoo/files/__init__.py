"""Reading files that we do not trust, and writing them whole or not at all."""
