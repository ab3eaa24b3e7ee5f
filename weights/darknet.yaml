darknet53:
  c2ns_in1k:
    source: hf:timm/darknet53.c2ns_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.887, interpolation: bicubic}
    cfg: {slope: 0.01}
    checked: mapping
