"""Detection: the parts that every detector shares, and a box coder for each kind of head."""
