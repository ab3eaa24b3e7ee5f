convnext_tiny:
  stages: [3, 3, 9, 3]
  presets: &presets {from_scratch: from_scratch_adamw, from_weights: fine_tune_gently}
convnext_small: {stages: [3, 3, 27, 3], presets: *presets}
convnext_base:  {stages: [3, 3, 27, 3], width: 128, presets: *presets}

convnext_large: {like: convnext_base, width: 192}
