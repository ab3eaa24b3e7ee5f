lraspp_mobilenet_v3_large:
  backbone: {name: mobilenet_v3_large, epsilon: 1.0e-3, dilate_early: true}
