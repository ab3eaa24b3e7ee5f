yolox_nano: {depth: 0.33, width: 0.25, depthwise: true, input_size: 416}
yolox_tiny: {depth: 0.33, width: 0.375, input_size: 416}
yolox_s: {depth: 0.33, width: 0.5}
yolox_m: {depth: 0.67, width: 0.75}
yolox_l: {depth: 1.0, width: 1.0}
yolox_x: {depth: 1.33, width: 1.25}
