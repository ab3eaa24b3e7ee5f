# The presets of classification. A recipe's own fields override them.
fine_tune: {}
fine_tune_on_windows:  # a window costs half of what an input of 224 does, which pays for more steps
  window: 160
  epochs: 8
  batch_size: 16
from_scratch:
  epochs: 60
  batch_size: 64
  optimizer: sgd
  learning_rate: 0.05
  nesterov: true
  weight_decay: 0.0005
  head_rate: 1
fine_tune_gently:
  learning_rate: 0.0001
  weight_decay: 0.05
  clip_norm: 1
from_scratch_adamw:
  epochs: 100
  batch_size: 64
  learning_rate: 0.0005
  weight_decay: 0.05
  head_rate: 1
  clip_norm: 1
resnet_cifar:
  epochs: 80
  batch_size: 128
  optimizer: sgd
  learning_rate: 0.2
  nesterov: true
  weight_decay: 0.0005
  head_rate: 1
  crop: shift
  val_fraction: 0.02
  precision: auto
vgg16_bn_cifar:
  epochs: 100
  batch_size: 128
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0
  head_rate: 1
  crop: shift
  val_fraction: 0.02
alexnet:
  epochs: 90
  batch_size: 128
  optimizer: sgd
  momentum: 0.9
  learning_rate: 0.001
  head_rate: 1
  schedule: constant
  warmup_steps: 0
  weight_decay: {"*": 0.0005, classifier.6: 0}
  decay: loss
  average: 0.9
  label_smoothing: 0
