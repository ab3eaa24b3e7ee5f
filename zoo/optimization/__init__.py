"""The parts of a training step, written once for both backends."""
