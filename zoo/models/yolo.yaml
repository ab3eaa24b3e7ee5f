yolov3:
  backbone: darknet53
  anchors: &coco [[[116, 90], [156, 198], [373, 326]], [[30, 61], [62, 45], [59, 119]], [[10, 13], [16, 30], [33, 23]]]
yolov3_spp: {backbone: darknet53, anchors: *coco, spp: [5, 9, 13]}
