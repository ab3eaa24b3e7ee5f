resnet_cifar20:  {depth: 20, presets: &presets {from_scratch: resnet_cifar}}
resnet_cifar32:  {depth: 32, presets: *presets}
resnet_cifar44:  {depth: 44, presets: *presets}
resnet_cifar56:  {depth: 56, presets: *presets}
resnet_cifar110: {depth: 110, presets: *presets}
