lraspp_mobilenet_v3_large:
  tv_coco_voc:
    <<: &tv
      license: bsd-3-clause
      labels: voc
      preprocessing: {resize: keep_aspect, crop_fraction: 1.0, longest_side: 4}
      checked: mapping
    source: https://download.pytorch.org/models/lraspp_mobilenet_v3_large-d234d4ea.pth
    sha256: d234d4ea
deeplabv3_resnet50:
  tv_coco_voc:
    <<: *tv
    source: https://download.pytorch.org/models/deeplabv3_resnet50_coco-cd0a2569.pth
    sha256: cd0a2569
