yolov3_tiny:
  anchors: [[[81, 82], [135, 169], [344, 319]], [[10, 14], [23, 27], [37, 58]]]
  presets: {from_scratch: yolov3}
