"""Training, in one loop for both backends; and timing a model."""
