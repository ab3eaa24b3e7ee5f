densenet121: {stages: [6, 12, 24, 16]}
densenet169: {stages: [6, 12, 32, 32]}
densenet201: {stages: [6, 12, 48, 32]}

densenet161: {like: densenet121, stages: [6, 12, 36, 24], growth: 48}
