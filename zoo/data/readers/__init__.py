"""One reader a kind of data set. Each returns its splits by name, or none if the path is not of its kind."""
