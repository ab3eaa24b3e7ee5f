"""All that differs between classification, detection and regression: data, targets, losses, answers and scores."""
