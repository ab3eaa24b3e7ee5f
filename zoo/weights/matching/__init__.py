"""Telling which tensor of a checkpoint is which parameter of a Graph."""
