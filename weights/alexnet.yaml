alexnet_owt:
  tv_in1k:
    source: https://download.pytorch.org/models/alexnet-owt-7be5be79.pth
    sha256: 7be5be79
    license: bsd-3-clause
    labels: imagenet
    preprocessing: {crop_fraction: 0.875}
    top1: 56.522
    top1_source: the weights' metadata in torchvision 0.29.1
    checked: mapping
