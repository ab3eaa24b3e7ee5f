"""Training and evaluation: one loop for both backends."""
