deeplabv3_resnet50: {backbone: resnet50}

deeplabv3_resnet101: {like: deeplabv3_resnet50, backbone: resnet101}
deeplabv3_mobilenet_v3_large:
  like: deeplabv3_resnet50
  backbone: {name: mobilenet_v3_large, epsilon: 1.0e-3, output_stride: 16, dilate_early: true}
  rates: [12, 24, 36]
