"""Embeddings: a vector for each picture, which is scored by the vote of its nearest neighbours."""
