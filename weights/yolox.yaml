yolox_nano:
  coco:
    <<: &official
      license: apache-2.0
      labels: coco
      preprocessing:
        resize: letterbox
        crop_fraction: 1.0
        channel_order: bgr
        scale: 1.0
        mean: [0]
        std: [1]
        antialias: false
        letterbox_align: top_left
        letterbox_grey: 114
      checked: mapping
    source: https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.pth
yolox_tiny:
  coco:
    <<: *official
    source: https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_tiny.pth
yolox_s:
  coco:
    <<: *official
    source: https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_s.pth
yolox_m:
  coco:
    <<: *official
    source: https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_m.pth
yolox_l:
  coco:
    <<: *official
    source: https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_l.pth
yolox_x:
  coco:
    <<: *official
    source: https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_x.pth
