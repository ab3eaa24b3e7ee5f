"""What every other package stands on: errors, checked input, limits, arrays and the process."""
