mobilenet_v2:
  aliases: [mobilenetv2_100]
  form: v2
  activation: relu6
  stages:
    - [{width: 16, expand: 1}]
    - [{width: 24, repeats: 2, stride: 2}]
    - [{width: 32, repeats: 3, stride: 2}]
    - [{width: 64, repeats: 4, stride: 2}]
    - [{width: 96, repeats: 3}]
    - [{width: 160, repeats: 3, stride: 2}]
    - [{width: 320}]

mobilenet_v3_small:
  aliases: [mobilenetv3_small_100]
  <<: &v3 {form: v3, activation: hard_swish, stem_width: 16}
  head_width: 1024
  stages:
    - [{width: 16, stride: 2, expand: 1, squeeze: true, activation: relu}]
    - [{width: 24, stride: 2, expand: 4.5, activation: relu}, {width: 24, expand: 3.67, activation: relu}]
    - [{width: 40, kernel: 5, stride: 2, expand: 4, squeeze: true}, {width: 40, repeats: 2, kernel: 5, squeeze: true}]
    - [{width: 48, repeats: 2, kernel: 5, expand: 3, squeeze: true}]
    - [{width: 96, repeats: 3, kernel: 5, stride: 2, squeeze: true}]
    - [{width: 576, kernel: 1}]

mobilenet_v3_large:
  aliases: [mobilenetv3_large_100]
  <<: *v3
  stages:
    - [{width: 16, expand: 1, activation: relu}]
    - [{width: 24, stride: 2, expand: 4, activation: relu}, {width: 24, expand: 3, activation: relu}]
    - [{width: 40, repeats: 3, kernel: 5, stride: 2, expand: 3, squeeze: true, activation: relu}]
    - [{width: 80, stride: 2}, {width: 80, expand: 2.5}, {width: 80, repeats: 2, expand: 2.3}]
    - [{width: 112, repeats: 2, squeeze: true}]
    - [{width: 160, repeats: 3, kernel: 5, stride: 2, squeeze: true}]
    - [{width: 960, kernel: 1}]

efficientnet_b0: &b0
  form: v2
  activation: silu
  stages:
    - [{width: 16, expand: 1, squeeze: true}]
    - [{width: 24, repeats: 2, stride: 2, squeeze: true}]
    - [{width: 40, repeats: 2, kernel: 5, stride: 2, squeeze: true}]
    - [{width: 80, repeats: 3, stride: 2, squeeze: true}]
    - [{width: 112, repeats: 3, kernel: 5, squeeze: true}]
    - [{width: 192, repeats: 4, kernel: 5, stride: 2, squeeze: true}]
    - [{width: 320, squeeze: true}]
efficientnet_b1: {<<: *b0, width_scale: 1.0, depth_scale: 1.1, input_size: 240}
efficientnet_b2: {<<: *b0, width_scale: 1.1, depth_scale: 1.2, input_size: 256}
efficientnet_b3: {<<: *b0, width_scale: 1.2, depth_scale: 1.4, input_size: 288}
efficientnet_b4: {<<: *b0, width_scale: 1.4, depth_scale: 1.8, input_size: 320}

lcnet_100:
  aliases: [PPLCNet_x1_0]
  <<: &lcnet
    form: lcnet
    activation: hard_swish
    stem_width: 16
    stages:
      - [{width: 32, expand: 1}]
      - [{width: 64, repeats: 2, stride: 2, expand: 1}]
      - [{width: 128, repeats: 2, stride: 2, expand: 1}]
      - [{width: 256, stride: 2, expand: 1}, {width: 256, kernel: 5, expand: 1}]
      - [{width: 256, repeats: 4, kernel: 5, expand: 1}]
      - [{width: 512, repeats: 2, kernel: 5, stride: 2, expand: 1, squeeze: true}]
lcnet_035: {<<: *lcnet, width_scale: 0.35, aliases: [PPLCNet_x0_35]}
lcnet_050: {<<: *lcnet, width_scale: 0.5,  aliases: [PPLCNet_x0_5]}
lcnet_075: {<<: *lcnet, width_scale: 0.75, aliases: [PPLCNet_x0_75]}
lcnet_150: {<<: *lcnet, width_scale: 1.5,  aliases: [PPLCNet_x1_5]}

# timm's variants. Those named tf_* were trained in TensorFlow, with its padding and its epsilon.
mobilenetv2_050:       {like: mobilenet_v2, width_scale: 0.5}
mobilenetv2_140:       {like: mobilenet_v2, width_scale: 1.4}
mobilenetv2_110d:      {like: mobilenet_v2, width_scale: 1.1, depth_scale: 1.2, scale_ends: false}
mobilenetv2_120d:      {like: mobilenet_v2, width_scale: 1.2, depth_scale: 1.4, scale_ends: false}
mobilenetv3_small_050: {like: mobilenet_v3_small, width_scale: 0.5, scale_ends: false}
mobilenetv3_small_075: {like: mobilenet_v3_small, width_scale: 0.75}
efficientnet_b5:       {like: efficientnet_b0, width_scale: 1.6, depth_scale: 2.2, input_size: 448}
efficientnet_lite0:
  like: mobilenet_v2
  scale_ends: false
  stages:
    - [{width: 16, expand: 1}]
    - [{width: 24, repeats: 2, stride: 2}]
    - [{width: 40, repeats: 2, kernel: 5, stride: 2}]
    - [{width: 80, repeats: 3, stride: 2}]
    - [{width: 112, repeats: 3, kernel: 5}]
    - [{width: 192, repeats: 4, kernel: 5, stride: 2}]
    - [{width: 320}]

tf_efficientnet_b0: {like: efficientnet_b0, <<: &tf {same_padding: true, epsilon: 0.001}}
tf_efficientnet_b1: {like: efficientnet_b1, <<: *tf}
tf_efficientnet_b2: {like: efficientnet_b2, <<: *tf, input_size: 260}
tf_efficientnet_b3: {like: efficientnet_b3, <<: *tf, input_size: 300}
tf_efficientnet_b4: {like: efficientnet_b4, <<: *tf, input_size: 380}
tf_efficientnet_b5: {like: efficientnet_b5, <<: *tf, input_size: 456}
tf_efficientnet_b6: {like: tf_efficientnet_b0, width_scale: 1.8, depth_scale: 2.6, input_size: 528}
tf_efficientnet_b7: {like: tf_efficientnet_b0, width_scale: 2.0, depth_scale: 3.1, input_size: 600}
tf_efficientnet_b8: {like: tf_efficientnet_b0, width_scale: 2.2, depth_scale: 3.6, input_size: 672}
tf_efficientnet_l2: {like: tf_efficientnet_b0, width_scale: 4.3, depth_scale: 5.3, input_size: 475}

tf_efficientnet_lite0: {like: efficientnet_lite0, <<: *tf}
tf_efficientnet_lite1: {like: tf_efficientnet_lite0, width_scale: 1.0, depth_scale: 1.1, input_size: 240}
tf_efficientnet_lite2: {like: tf_efficientnet_lite0, width_scale: 1.1, depth_scale: 1.2, input_size: 260}
tf_efficientnet_lite3: {like: tf_efficientnet_lite0, width_scale: 1.2, depth_scale: 1.4, input_size: 300}
tf_efficientnet_lite4: {like: tf_efficientnet_lite0, width_scale: 1.4, depth_scale: 1.8, input_size: 380}

tf_mobilenetv3_small_100: {like: mobilenet_v3_small, <<: *tf}
tf_mobilenetv3_small_075: {like: tf_mobilenetv3_small_100, width_scale: 0.75}
tf_mobilenetv3_large_100: {like: mobilenet_v3_large, <<: *tf}
tf_mobilenetv3_large_075: {like: tf_mobilenetv3_large_100, width_scale: 0.75}
tf_mobilenetv3_small_minimal_100:
  like: tf_mobilenetv3_small_100
  activation: relu
  stages:
    - [{width: 16, stride: 2, expand: 1}]
    - [{width: 24, stride: 2, expand: 4.5}, {width: 24, expand: 3.67}]
    - [{width: 40, stride: 2, expand: 4}, {width: 40, repeats: 2}]
    - [{width: 48, repeats: 2, expand: 3}]
    - [{width: 96, repeats: 3, stride: 2}]
    - [{width: 576, kernel: 1}]
tf_mobilenetv3_large_minimal_100:
  like: tf_mobilenetv3_large_100
  activation: relu
  stages:
    - [{width: 16, expand: 1}]
    - [{width: 24, stride: 2, expand: 4}, {width: 24, expand: 3}]
    - [{width: 40, repeats: 3, stride: 2, expand: 3}]
    - [{width: 80, stride: 2}, {width: 80, expand: 2.5}, {width: 80, repeats: 2, expand: 2.3}]
    - [{width: 112, repeats: 2}]
    - [{width: 160, repeats: 3, stride: 2}]
    - [{width: 960, kernel: 1}]

tf_efficientnetv2_b0:
  like: tf_efficientnet_b0
  input_size: 192
  stages:
    - [{width: 16, repeats: 1, expand: 1, fused: true}]
    - [{width: 32, repeats: 2, stride: 2, expand: 4, fused: true}]
    - [{width: 48, repeats: 2, stride: 2, expand: 4, fused: true}]
    - [{width: 96, repeats: 3, stride: 2, expand: 4, squeeze: true}]
    - [{width: 112, repeats: 5, squeeze: true}]
    - [{width: 192, repeats: 8, stride: 2, squeeze: true}]
tf_efficientnetv2_b1: {like: tf_efficientnetv2_b0, width_scale: 1.0, depth_scale: 1.1}
tf_efficientnetv2_b2: {like: tf_efficientnetv2_b0, width_scale: 1.1, depth_scale: 1.2, input_size: 208}
tf_efficientnetv2_b3:  # its widths are rounded without the limit of a tenth
  like: tf_efficientnet_b0
  input_size: 240
  stem_width: 40
  head_width: 1536
  stages:
    - [{width: 16, repeats: 2, expand: 1, fused: true}]
    - [{width: 40, repeats: 3, stride: 2, expand: 4, fused: true}]
    - [{width: 56, repeats: 3, stride: 2, expand: 4, fused: true}]
    - [{width: 112, repeats: 5, stride: 2, expand: 4, squeeze: true}]
    - [{width: 136, repeats: 7, squeeze: true}]
    - [{width: 232, repeats: 12, stride: 2, squeeze: true}]
tf_efficientnetv2_s:
  like: tf_efficientnet_b0
  input_size: 300
  stem_width: 24
  stages:
    - [{width: 24, repeats: 2, expand: 1, fused: true}]
    - [{width: 48, repeats: 4, stride: 2, expand: 4, fused: true}]
    - [{width: 64, repeats: 4, stride: 2, expand: 4, fused: true}]
    - [{width: 128, repeats: 6, stride: 2, expand: 4, squeeze: true}]
    - [{width: 160, repeats: 9, squeeze: true}]
    - [{width: 256, repeats: 15, stride: 2, squeeze: true}]
tf_efficientnetv2_m:
  like: tf_efficientnet_b0
  input_size: 384
  stem_width: 24
  stages:
    - [{width: 24, repeats: 3, expand: 1, fused: true}]
    - [{width: 48, repeats: 5, stride: 2, expand: 4, fused: true}]
    - [{width: 80, repeats: 5, stride: 2, expand: 4, fused: true}]
    - [{width: 160, repeats: 7, stride: 2, expand: 4, squeeze: true}]
    - [{width: 176, repeats: 14, squeeze: true}]
    - [{width: 304, repeats: 18, stride: 2, squeeze: true}]
    - [{width: 512, repeats: 5, squeeze: true}]
tf_efficientnetv2_l:
  like: tf_efficientnet_b0
  input_size: 384
  stages:
    - [{width: 32, repeats: 4, expand: 1, fused: true}]
    - [{width: 64, repeats: 7, stride: 2, expand: 4, fused: true}]
    - [{width: 96, repeats: 7, stride: 2, expand: 4, fused: true}]
    - [{width: 192, repeats: 10, stride: 2, expand: 4, squeeze: true}]
    - [{width: 224, repeats: 19, squeeze: true}]
    - [{width: 384, repeats: 25, stride: 2, squeeze: true}]
    - [{width: 640, repeats: 7, squeeze: true}]
tf_efficientnetv2_xl:
  like: tf_efficientnet_b0
  input_size: 384
  stages:
    - [{width: 32, repeats: 4, expand: 1, fused: true}]
    - [{width: 64, repeats: 8, stride: 2, expand: 4, fused: true}]
    - [{width: 96, repeats: 8, stride: 2, expand: 4, fused: true}]
    - [{width: 192, repeats: 16, stride: 2, expand: 4, squeeze: true}]
    - [{width: 256, repeats: 24, squeeze: true}]
    - [{width: 512, repeats: 32, stride: 2, squeeze: true}]
    - [{width: 640, repeats: 8, squeeze: true}]
