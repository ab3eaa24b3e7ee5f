hgnetv2_b0:
  aliases: [PPHGNetV2_B0]
  stem_widths: [16, 16]
  layers: 3
  affine: true
  stages:
    - {width: 64, inner_width: 16}
    - {width: 256, inner_width: 32}
    - {width: 512, inner_width: 64, blocks: 2, kernel: 5, light: true}
    - {width: 1024, inner_width: 128, kernel: 5, light: true}

hgnetv2_b1:
  aliases: [PPHGNetV2_B1]
  stem_widths: [24, 32]
  layers: 3
  affine: true
  stages:
    - {width: 64, inner_width: 32}
    - {width: 256, inner_width: 48}
    - {width: 512, inner_width: 96, blocks: 2, kernel: 5, light: true}
    - {width: 1024, inner_width: 192, kernel: 5, light: true}

hgnetv2_b2:
  aliases: [PPHGNetV2_B2]
  stem_widths: [24, 32]
  layers: 4
  affine: true
  stages:
    - {width: 96, inner_width: 32}
    - {width: 384, inner_width: 64}
    - {width: 768, inner_width: 128, blocks: 3, kernel: 5, light: true}
    - {width: 1536, inner_width: 256, kernel: 5, light: true}

hgnetv2_b3:
  aliases: [PPHGNetV2_B3]
  stem_widths: [24, 32]
  layers: 5
  affine: true
  stages:
    - {width: 128, inner_width: 32}
    - {width: 512, inner_width: 64}
    - {width: 1024, inner_width: 128, blocks: 3, kernel: 5, light: true}
    - {width: 2048, inner_width: 256, kernel: 5, light: true}

hgnetv2_b4:
  aliases: [PPHGNetV2_B4]
  stem_widths: [32, 48]
  layers: 6
  stages:
    - {width: 128, inner_width: 48}
    - {width: 512, inner_width: 96}
    - {width: 1024, inner_width: 192, blocks: 3, kernel: 5, light: true}
    - {width: 2048, inner_width: 384, kernel: 5, light: true}

hgnetv2_b5:
  aliases: [PPHGNetV2_B5]
  stem_widths: [32, 64]
  layers: 6
  stages:
    - {width: 128, inner_width: 64}
    - {width: 512, inner_width: 128, blocks: 2}
    - {width: 1024, inner_width: 256, blocks: 5, kernel: 5, light: true}
    - {width: 2048, inner_width: 512, blocks: 2, kernel: 5, light: true}

hgnetv2_b6:
  aliases: [PPHGNetV2_B6]
  stem_widths: [48, 96]
  layers: 6
  stages:
    - {width: 192, inner_width: 96, blocks: 2}
    - {width: 512, inner_width: 192, blocks: 3}
    - {width: 1024, inner_width: 384, blocks: 6, kernel: 5, light: true}
    - {width: 2048, inner_width: 768, blocks: 3, kernel: 5, light: true}
