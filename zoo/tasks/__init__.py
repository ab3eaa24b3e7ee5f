"""All that differs between tasks, such as classification and detection: data, targets, losses, answers and scores."""
