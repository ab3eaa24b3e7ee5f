"""Whole Keras models, as a Graph with weights."""
