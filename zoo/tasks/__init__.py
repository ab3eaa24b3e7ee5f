"""What each task makes of a model's raw outputs."""
