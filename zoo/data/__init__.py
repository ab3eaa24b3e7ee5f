"""Reading pictures and data sets, and turning them into a model's input."""
