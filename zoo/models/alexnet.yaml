alexnet:
  presets: {from_scratch: alexnet}
  widths: [96, 256, 384, 384, 256]
  stem_padding: 0
  lrn: true
  dropout_before: false
  init: {kind: truncated_normal, value: 0.01}
alexnet_owt:
  widths: [64, 192, 384, 256, 256]
  stem_padding: 2
  lrn: false
  dropout_before: true
  init: {kind: uniform}
  input_size: 224
