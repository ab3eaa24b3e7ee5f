# The presets for a trunk that knows much already, which classification, multi_label and regression share.
linear_probe:
  freeze_trunk: true
  crop: none
  flip: false
  epochs: 5
  min_steps: 300
  learning_rate: 0.0003
  head_rate: 1
fine_tune_very_gently:
  learning_rate: 0.00001
  head_rate: 100
  weight_decay: 0.05
  clip_norm: 1
