version: 2
mixup: 0.8
cutmix: 1.0
rand_augment: 2
rand_augment_magnitude: 12
rotation: 30.0
vertical_flip: true
