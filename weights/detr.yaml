detr_resnet50:
  coco:
    source: hf:facebook/detr-resnet-50
    revision: 1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b
    sha256: 830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81
    license: apache-2.0
    labels: coco_91
    preprocessing: {resize: keep_aspect, crop_fraction: 1.0}
    checked: file
