# Written by scripts/timm_catalog.py from timm 1.0.32. Do not edit it.
convnext_base:
  clip_laion2b_augreg_ft_in12k_in1k:
    source: hf:timm/convnext_base.clip_laion2b_augreg_ft_in12k_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      crop_fraction: 1.0
      interpolation: bicubic
      mean: [0.48145466, 0.4578275, 0.40821073]
      std: [0.26862954, 0.26130258, 0.27577711]
    checked: mapping
    top1: 86.386
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
    cfg:
      input_size: [256, 256]
convnext_small:
  in12k_ft_in1k:
    source: hf:timm/convnext_small.in12k_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.95, interpolation: bicubic}
    checked: mapping
    top1: 85.164
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
convnext_tiny:
  in12k_ft_in1k:
    source: hf:timm/convnext_tiny.in12k_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.95, interpolation: bicubic}
    checked: mapping
    top1: 84.192
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
densenet121:
  ra_in1k:
    source: hf:timm/densenet121.ra_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 75.576
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
densenet169:
  tv_in1k:
    source: hf:timm/densenet169.tv_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 75.922
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
densenet201:
  tv_in1k:
    source: hf:timm/densenet201.tv_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 77.284
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
efficientnet_b0:
  ra4_e3600_r224_in1k:
    source: hf:timm/efficientnet_b0.ra4_e3600_r224_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      crop_fraction: 0.9
      interpolation: bicubic
      mean: [0.5, 0.5, 0.5]
      std: [0.5, 0.5, 0.5]
    checked: mapping
    top1: 78.572
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
efficientnet_b1:
  ra4_e3600_r240_in1k:
    source: hf:timm/efficientnet_b1.ra4_e3600_r240_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      crop_fraction: 0.9
      interpolation: bicubic
      mean: [0.5, 0.5, 0.5]
      std: [0.5, 0.5, 0.5]
    checked: mapping
    top1: 80.404
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
efficientnet_b2:
  ra_in1k:
    source: hf:timm/efficientnet_b2.ra_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 79.34
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
efficientnet_b3:
  ra2_in1k:
    source: hf:timm/efficientnet_b3.ra2_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 81.474
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
efficientnet_b4:
  ra2_in1k:
    source: hf:timm/efficientnet_b4.ra2_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 82.654
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
hgnetv2_b0:
  ssld_stage2_ft_in1k:
    source: hf:timm/hgnetv2_b0.ssld_stage2_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.965, interpolation: bicubic}
    checked: mapping
    top1: 77.342
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
hgnetv2_b1:
  ssld_stage2_ft_in1k:
    source: hf:timm/hgnetv2_b1.ssld_stage2_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.965, interpolation: bicubic}
    checked: mapping
    top1: 78.896
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
hgnetv2_b2:
  ssld_stage2_ft_in1k:
    source: hf:timm/hgnetv2_b2.ssld_stage2_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.965, interpolation: bicubic}
    checked: mapping
    top1: 81.566
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
hgnetv2_b3:
  ssld_stage2_ft_in1k:
    source: hf:timm/hgnetv2_b3.ssld_stage2_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.965, interpolation: bicubic}
    checked: mapping
    top1: 82.91
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
hgnetv2_b4:
  ssld_stage2_ft_in1k:
    source: hf:timm/hgnetv2_b4.ssld_stage2_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.965, interpolation: bicubic}
    checked: mapping
    top1: 83.694
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
hgnetv2_b5:
  ssld_stage2_ft_in1k:
    source: hf:timm/hgnetv2_b5.ssld_stage2_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.965, interpolation: bicubic}
    checked: mapping
    top1: 84.81
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
hgnetv2_b6:
  ssld_stage2_ft_in1k:
    source: hf:timm/hgnetv2_b6.ssld_stage2_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.965, interpolation: bicubic}
    checked: mapping
    top1: 86.206
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
lcnet_050:
  ra2_in1k:
    source: hf:timm/lcnet_050.ra2_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 63.13
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
lcnet_075:
  ra2_in1k:
    source: hf:timm/lcnet_075.ra2_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 68.784
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
lcnet_100:
  ra2_in1k:
    source: hf:timm/lcnet_100.ra2_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 72.128
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
mobilenet_v2:
  ra_in1k:
    source: hf:timm/mobilenetv2_100.ra_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 72.936
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
mobilenet_v3_large:
  miil_in21k_ft_in1k:
    source: hf:timm/mobilenetv3_large_100.miil_in21k_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      mean: [0.0, 0.0, 0.0]
      std: [1.0, 1.0, 1.0]
    checked: mapping
    top1: 77.91
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
mobilenet_v3_small:
  lamb_in1k:
    source: hf:timm/mobilenetv3_small_100.lamb_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 67.638
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
resnet18d:
  ra4_e3600_r224_in1k:
    source: hf:timm/resnet18d.ra4_e3600_r224_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      crop_fraction: 0.9
      interpolation: bicubic
      mean: [0.5, 0.5, 0.5]
      std: [0.5, 0.5, 0.5]
    checked: mapping
resnet34d:
  ra2_in1k:
    source: hf:timm/resnet34d.ra2_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 77.104
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
resnet50d:
  ra4_e3600_r224_in1k:
    source: hf:timm/resnet50d.ra4_e3600_r224_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      crop_fraction: 0.95
      interpolation: bicubic
      mean: [0.5, 0.5, 0.5]
      std: [0.5, 0.5, 0.5]
    checked: mapping
    top1: 80.956
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
resnet101d:
  ra2_in1k:
    source: hf:timm/resnet101d.ra2_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.95, interpolation: bicubic}
    checked: mapping
    top1: 82.252
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
    cfg:
      input_size: [256, 256]
resnext50_32x4d:
  a1h_in1k:
    source: hf:timm/resnext50_32x4d.a1h_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {crop_fraction: 0.95, interpolation: bicubic}
    checked: mapping
    top1: 81.14
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
resnext101_32x8d:
  tv2_in1k:
    source: hf:timm/resnext101_32x8d.tv2_in1k
    license: bsd-3-clause
    labels: imagenet
    preprocessing: {}
    checked: mapping
    top1: 81.99
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
    cfg:
      input_size: [176, 176]
seresnet50:
  ra2_in1k:
    source: hf:timm/seresnet50.ra2_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 80.26
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
seresnext50_32x4d:
  racm_in1k:
    source: hf:timm/seresnext50_32x4d.racm_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 81.268
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
vit_base_patch16_224:
  augreg2_in21k_ft_in1k:
    source: hf:timm/vit_base_patch16_224.augreg2_in21k_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      crop_fraction: 0.9
      interpolation: bicubic
      mean: [0.5, 0.5, 0.5]
      std: [0.5, 0.5, 0.5]
    checked: mapping
    top1: 85.11
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
vit_small_patch16_224:
  augreg_in21k_ft_in1k:
    source: hf:timm/vit_small_patch16_224.augreg_in21k_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      crop_fraction: 0.9
      interpolation: bicubic
      mean: [0.5, 0.5, 0.5]
      std: [0.5, 0.5, 0.5]
    checked: mapping
    top1: 81.414
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
vit_tiny_patch16_224:
  augreg_in21k_ft_in1k:
    source: hf:timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing:
      crop_fraction: 0.9
      interpolation: bicubic
      mean: [0.5, 0.5, 0.5]
      std: [0.5, 0.5, 0.5]
    checked: mapping
    top1: 75.452
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
wide_resnet50_2:
  racm_in1k:
    source: hf:timm/wide_resnet50_2.racm_in1k
    license: apache-2.0
    labels: imagenet
    preprocessing: {interpolation: bicubic}
    checked: mapping
    top1: 81.488
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
wide_resnet101_2:
  tv2_in1k:
    source: hf:timm/wide_resnet101_2.tv2_in1k
    license: bsd-3-clause
    labels: imagenet
    preprocessing: {}
    checked: mapping
    top1: 80.488
    top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
    cfg:
      input_size: [176, 176]
