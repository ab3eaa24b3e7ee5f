dinov2_small:
  width: 384
  heads: 6
  num_classes: 0
  presets: &presets {from_scratch: from_scratch_adamw, from_weights: linear_probe, unfrozen: fine_tune_very_gently}
dinov2_base:  {width: 768, heads: 12, num_classes: 0, presets: *presets}
dinov2_large: {width: 1024, heads: 16, depth: 24, num_classes: 0, presets: *presets}

vit_small_patch14_dinov2: {like: dinov2_small, input_size: 518, antialias: true}
vit_base_patch14_dinov2:  {like: dinov2_base, input_size: 518, antialias: true}
vit_large_patch14_dinov2: {like: dinov2_large, input_size: 518, antialias: true}
