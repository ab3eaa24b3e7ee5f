"""Export torchvision and timm models to ONNX, for `tests/importers/test_real_onnx.py`.

Run it in an environment of its own, with torch, torchvision, timm, onnx and onnxscript:

    python tests/oracle/export_torch.py FOLDER

Each model gets lively random weights, and goes through both of torch.onnx's exporters at an old and a new opset.
A file that is there already is kept, so the script can be run again after it was stopped.
"""

import sys
from pathlib import Path

import timm
import torch
import torchvision

TORCHVISION = [
    "alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "googlenet", "inception_v3", "mnasnet0_5",
    "mobilenet_v2", "mobilenet_v3_small", "regnet_y_400mf", "resnet18", "shufflenet_v2_x0_5", "squeezenet1_1", "swin_t",
    "lraspp_mobilenet_v3_large", "deeplabv3_mobilenet_v3_large", "fcn_resnet50",
]  # fmt: skip
TIMM = [
    "convnextv2_atto", "deit_tiny_distilled_patch16_224", "dla34", "edgenext_xx_small", "efficientformerv2_s0",
    "efficientvit_b0", "fastvit_t8", "ghostnet_050", "hrnet_w18_small", "levit_128s", "mixer_s32_224", "mixnet_s",
    "mobilevit_xxs", "nf_regnet_b0", "poolformer_s12", "pvt_v2_b0", "repvgg_a0", "res2net50_26w_4s", "resnest14d",
    "rexnet_100", "tf_efficientnet_lite0", "vit_tiny_patch16_224", "xcit_nano_12_p16_224", "eca_resnext26ts",
]  # fmt: skip
# The TorchScript exporter's batch is fixed at its old opset and free at its new one, and dynamo's the other way round.
EXPORTS = [("script", 11, False), ("script", 20, True), ("dynamo", 18, True), ("dynamo", 23, False)]
LOWEST_FOR_ATTENTION = 14  # below which the TorchScript exporter has no scaled_dot_product_attention


class MainOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        y = self.model(x)
        return y["out"] if isinstance(y, dict) else y


def make(name):
    torch.manual_seed(0)
    if name in TIMM:
        model = timm.create_model(name, num_classes=10)
    elif name in torchvision.models.list_models(torchvision.models.segmentation):
        model = torchvision.models.get_model(name, weights_backbone=None, num_classes=5)
    else:
        options = {"init_weights": False, "aux_logits": False} if name in ("googlenet", "inception_v3") else {}
        model = torchvision.models.get_model(name, num_classes=10, **options)
    model = MainOutput(model)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.std().nan_to_num() == 0:  # a scale or a bias at its start would hide a mistake
                parameter.add_(torch.rand_like(parameter) * 0.2)
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm1d):
                layer.momentum = 1.0
        model.train()(torch.randn(4, 3, 224, 224))  # which gives the batch norms their statistics
    return model.eval()


def export(model, path, exporter, opset, free_batch):
    image = torch.randn(2 if free_batch else 1, 3, 224, 224)
    options = {"dynamo": exporter == "dynamo", "input_names": ["image"], "opset_version": opset}
    if free_batch and exporter == "dynamo":
        options["dynamic_shapes"] = [{0: "batch"}]
    elif free_batch:
        options["dynamic_axes"] = {"image": {0: "batch"}}
    torch.onnx.export(model, (image,), path, **options)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in TORCHVISION + TIMM:
        model = make(name)
        for exporter, opset, free_batch in EXPORTS:
            path = folder / f"{name}.{exporter}{opset}.onnx"
            if path.exists():
                continue
            try:
                export(model, path, exporter, opset, free_batch)
            except torch.onnx.errors.UnsupportedOperatorError:
                export(model, path, exporter, LOWEST_FOR_ATTENTION, free_batch)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
