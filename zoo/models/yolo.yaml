yolov3:
  presets: &presets {from_scratch: yolov3}
  backbone: &darknet {name: darknet53, epsilon: 1.0e-6}
  anchors: &coco [[[116, 90], [156, 198], [373, 326]], [[30, 61], [62, 45], [59, 119]], [[10, 13], [16, 30], [33, 23]]]
yolov3_spp: {backbone: *darknet, anchors: *coco, spp: [5, 9, 13], presets: *presets}
yolov3_resnet18: {backbone: resnet18, anchors: *coco, width: 128, input_size: 320}
