resnet_cifar20:
  akamaster:
    <<: &akamaster
      license: bsd-2-clause
      labels: cifar10
      preprocessing: {crop_fraction: 1.0}
      cfg: {shortcut: pad}
      checked: file
      top1_source: https://github.com/akamaster/pytorch_resnet_cifar10/blob/10675c47133a606e58e773612be1632df51317b0/README.md
    source: https://raw.githubusercontent.com/akamaster/pytorch_resnet_cifar10/d5489e8995e81e91ce6b1d69dcc98ad579b0b153/pretrained_models/resnet20-12fca82f.th
    sha256: 12fca82f0bebc4135bf1f32f6e3710e61d5108578464b84fd6d7f5c1b04036c8
    top1: 91.73
resnet_cifar32:
  cifar10:  # ours: the last weights of `zoo train resnet_cifar32`
    source: resnet_cifar32.safetensors
    sha256: 0007ec6708e42ff4ebd14268151fcf129d208036dab7f765971c254afa5be44a
    license: as twinzoo
    labels: cifar10
    preprocessing: {crop_fraction: 1.0}
    checked: file
    top1: 92.60
    top1_source: our own `zoo eval` on the test split
  akamaster:
    <<: *akamaster
    source: https://raw.githubusercontent.com/akamaster/pytorch_resnet_cifar10/d5489e8995e81e91ce6b1d69dcc98ad579b0b153/pretrained_models/resnet32-d509ac18.th
    sha256: d509ac1820d7f25398913559d7e81a13229b1e7adc5648e3bfa5e22dc137f850
    top1: 92.63
