"""`zoo.export`: a model for use without twinzoo, checked before it takes its place."""
