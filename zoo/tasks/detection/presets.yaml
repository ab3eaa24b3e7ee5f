# The presets of detection. A recipe's own fields override them.
detection:
  epochs: 20
  min_steps: 300
  batch_size: 8
  head_rate: 3
  min_area: 0.6
  color_jitter: 0.2
  scales: [0.8, 0.9, 1.0]
yolov3:
  epochs: 270
  batch_size: 8
  optimizer: sgd
  momentum: 0.9
  learning_rate: 0.001
  head_rate: 1
  weight_decay: 0.0005
  decay: l2
  schedule: piecewise
  boundaries: [0.8, 0.9]
  label_smoothing: 0.0125
  color_jitter: 0.4
  scales: [0.526, 0.579, 0.632, 0.684, 0.737, 0.789, 0.842, 0.895, 0.947, 1.0]  # from 320 to 608, for 608
  mixup: 1.5
  mixup_off_steps: 0.08
yolox_fine_tune:
  epochs: 12
  min_steps: 300
  batch_size: 8
  learning_rate: 0.001
  head_rate: 3
  measure_norms: true
  min_area: 0.6
  color_jitter: 0.2
  mosaic: 0.5
  mixup_off_steps: 0.25
  average: 0.9998
  validate_every: 2
yolox:
  epochs: 300
  batch_size: 8
  optimizer: sgd
  learning_rate: 0.00125  # 0.01 for a batch of 64
  nesterov: true
  head_rate: 1
  weight_decay: 0.0005
  crop: none
  color_jitter: 0.2
  scales: [0.75, 0.875, 1.0, 1.125, 1.25]
  mosaic: 1
  mixup: 32  # so both pictures have about half
  mixup_off_steps: 0.05
  average: 0.9998
  validate_every: 10
detr_fine_tune:
  epochs: 20
  min_steps: 600
  batch_size: 2
  learning_rate: 0.0001
  backbone_rate: 0.1
  head_rate: 10
  weight_decay: 0.0001
  clip_norm: 0.1
  freeze_norms: true
  min_area: 0.6
  color_jitter: 0.2
  validate_every: 2
detr:
  epochs: 300
  batch_size: 8
  learning_rate: 0.0001
  head_rate: 1
  weight_decay: 0.0001
  clip_norm: 0.1
  schedule: piecewise
  boundaries: [0.667]
  min_area: 0.4
  validate_every: 10
