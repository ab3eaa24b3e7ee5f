"""The files that transformers saves beside a model's weights: its config, and that of its image processor."""
