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
