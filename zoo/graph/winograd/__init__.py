"""3x3 convs with fewer multiplications, after Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"."""
