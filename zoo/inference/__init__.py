"""Using a finished model: predicting with it, and checking it."""
