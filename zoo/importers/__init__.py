"""Other projects' descriptions of a model, read into a ModelSpec. No framework is needed."""
