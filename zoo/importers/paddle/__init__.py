"""Paddle's inference programs. Both dialects are read into the ops of the newer one, PIR, with inputs by position."""
