# The presets of segmentation. A recipe's own fields override them.
segmentation: &usual  # on a backbone that has weights
  epochs: 20
  min_steps: 600
  batch_size: 6
  learning_rate: 0.002
  backbone_rate: 0.5
  head_rate: 3
  class_weights: tempered
  window: 256
  min_area: 0.4
  color_jitter: 0.2
  validate_every: 4
segmentation_gently:  # on one with layer norms
  <<: *usual
  backbone_rate: 0.03
  clip_norm: 1
segmentation_imported:
  <<: *usual
  learning_rate: 0.0005
  backbone_rate: 1
  head_rate: 10
  window: null
segmentation_from_scratch:
  <<: *usual
  epochs: 100
  backbone_rate: 1
  head_rate: 1
  validate_every: 10
