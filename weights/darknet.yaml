darknet53:
  c2ns_in1k:
    source: hf:timm/darknet53.c2ns_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.887, interpolation: bicubic}
    cfg: {slope: 0.01}
    top1: 80.002
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
    checked: mapping
