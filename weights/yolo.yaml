yolov3:
  coco:
    <<: &darknet
      license: public-domain
      labels: coco
      preprocessing: {resize: letterbox, crop_fraction: 1.0, mean: [0], std: [1], antialias: false}
      checked: mapping
    source: https://data.pjreddie.com/files/yolov3.weights
    sha256: 523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297
yolov3_spp:
  coco:
    <<: *darknet
    source: https://data.pjreddie.com/files/yolov3-spp.weights
    sha256: 87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4
yolov3_tiny:
  coco:
    <<: *darknet
    source: https://data.pjreddie.com/files/yolov3-tiny.weights
    sha256: dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c
