resnet18:
  a1_in1k:
    <<: &a1
      license: apache-2.0
      labels: imagenet
      preprocessing: {crop_fraction: 0.95, interpolation: bicubic}
      top1_source: https://github.com/huggingface/pytorch-image-models/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv
    source: hf:timm/resnet18.a1_in1k
    revision: 491b427b45c94c7fb0e78b5474cc919aff584bbf
    sha256: 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612
    top1: 71.504  # timm measures again from time to time, and the revision that the others cite has 71.488
    top1_source: timm's results/results-imagenet.csv
    checked: file
resnet50:
  a1_in1k:
    <<: *a1
    source: hf:timm/resnet50.a1_in1k
    revision: 767268603ca0cb0bfe326fa87277f19c419566ef
    sha256: 773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb
    top1: 80.382
    checked: file
resnet34:
  a1_in1k: {<<: *a1, source: "hf:timm/resnet34.a1_in1k", top1: 76.414, checked: mapping}
resnet101:
  a1h_in1k: {<<: *a1, source: "hf:timm/resnet101.a1h_in1k", top1: 81.950, checked: mapping}
resnet152:
  a1h_in1k: {<<: *a1, source: "hf:timm/resnet152.a1h_in1k", top1: 82.818, checked: mapping}
