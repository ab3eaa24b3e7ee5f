vgg11:
  tv_in1k:
    <<: &tv
      license: bsd-3-clause
      labels: imagenet
      preprocessing: {crop_fraction: 0.875}
      top1_source: the weights' metadata in torchvision 0.29.1
      checked: mapping
    source: hf:timm/vgg11.tv_in1k
    top1: 69.02
vgg13:
  tv_in1k: {<<: *tv, source: "hf:timm/vgg13.tv_in1k", top1: 69.928}
vgg16:
  tv_in1k: {<<: *tv, source: "hf:timm/vgg16.tv_in1k", top1: 71.592}
vgg19:
  tv_in1k: {<<: *tv, source: "hf:timm/vgg19.tv_in1k", top1: 72.376}
vgg11_bn:
  tv_in1k: {<<: *tv, source: "hf:timm/vgg11_bn.tv_in1k", top1: 70.37}
vgg13_bn:
  tv_in1k: {<<: *tv, source: "hf:timm/vgg13_bn.tv_in1k", top1: 71.586}
vgg16_bn:
  tv_in1k: {<<: *tv, source: "hf:timm/vgg16_bn.tv_in1k", top1: 73.36}
vgg19_bn:
  tv_in1k: {<<: *tv, source: "hf:timm/vgg19_bn.tv_in1k", top1: 74.218}
