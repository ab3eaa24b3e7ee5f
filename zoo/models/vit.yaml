vit_tiny_patch16_224:
  width: 192
  heads: 3
  presets: &presets {from_scratch: from_scratch_adamw, from_weights: fine_tune_gently}
vit_small_patch16_224: {width: 384, heads: 6, presets: *presets}
vit_base_patch16_224:  {width: 768, heads: 12, presets: *presets}

vit_base_patch32_224:  {like: vit_base_patch16_224, patch: 32}
vit_base_patch16_384:  {like: vit_base_patch16_224, input_size: 384}
vit_large_patch16_224: {like: vit_base_patch16_224, width: 1024, heads: 16, depth: 24}
