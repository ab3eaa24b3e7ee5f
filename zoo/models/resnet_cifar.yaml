resnet_cifar20:  {depth: 20}
resnet_cifar32:  {depth: 32}
resnet_cifar44:  {depth: 44}
resnet_cifar56:  {depth: 56}
resnet_cifar110: {depth: 110}
