"""Finding, fetching, reading and fitting weights. Nothing here needs a framework."""
