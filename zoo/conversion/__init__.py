"""Converting: read a source to named arrays, match them to a Graph, and write a target."""
