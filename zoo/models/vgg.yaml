vgg11:    {stages: [1, 1, 2, 2, 2]}
vgg13:    {stages: [2, 2, 2, 2, 2]}
vgg16:    {stages: [2, 2, 3, 3, 3]}
vgg19:    {stages: [2, 2, 4, 4, 4]}
vgg11_bn: {stages: [1, 1, 2, 2, 2], batch_norm: true}
vgg13_bn: {stages: [2, 2, 2, 2, 2], batch_norm: true}
vgg16_bn: {stages: [2, 2, 3, 3, 3], batch_norm: true}
vgg19_bn: {stages: [2, 2, 4, 4, 4], batch_norm: true}
vgg16_bn_cifar:
  stages: [2, 2, 3, 3, 3]
  batch_norm: true
  stage_dropout: [0.3, 0.4, 0.4, 0.4, 0.4]
  head: cifar
  input_size: 32
  presets: {from_scratch: vgg16_bn_cifar}
