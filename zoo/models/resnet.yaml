resnet18:  {block: basic,      stages: [2, 2, 2, 2]}
resnet34:  {block: basic,      stages: [3, 4, 6, 3]}
resnet50:  {block: bottleneck, stages: [3, 4, 6, 3]}
resnet101: {block: bottleneck, stages: [3, 4, 23, 3]}
resnet152: {block: bottleneck, stages: [3, 8, 36, 3]}
