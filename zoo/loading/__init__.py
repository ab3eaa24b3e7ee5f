"""From what the user named to a ModelSpec with weights. No framework is needed."""
