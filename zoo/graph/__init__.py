"""A model's architecture as frozen data: ops, the Graph that joins them, and passes over it."""
