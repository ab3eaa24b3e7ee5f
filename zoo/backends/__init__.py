"""What a framework must offer, and how one is found."""
