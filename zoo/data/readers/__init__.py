"""A reader for each layout of files, and what several share. Its `find` gives Evidence, or None for another layout."""
