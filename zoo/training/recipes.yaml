# For training from scratch: a model takes the recipe that lists it, or else the first. Stated fields override it.
from_scratch:
  models: []
  fields:
    {epochs: 60, batch_size: 64, optimizer: sgd, learning_rate: 0.05, nesterov: true, weight_decay: 0.0005, head_rate: 1}
resnet_cifar:
  models: [resnet_cifar20, resnet_cifar32, resnet_cifar44, resnet_cifar56, resnet_cifar110]
  fields:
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
  models: [vgg16_bn_cifar]
  fields:
    {epochs: 100, batch_size: 128, optimizer: adam, learning_rate: 0.001, weight_decay: 0, head_rate: 1, crop: shift,
     val_fraction: 0.02}
alexnet:
  models: [alexnet]
  fields:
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
