"""Write yolox.npz from the official code. It needs torch and yolox 0.3.0: python -m tests.oracle.make_yolox"""

from pathlib import Path

import numpy as np
import torch
from yolox.models import YOLOPAFPN, YOLOX, YOLOXHead

from tests.oracle import noise
from tests.oracle import yolox as inputs


def run_model(depth, width, depthwise):
    model = YOLOX(YOLOPAFPN(depth, width, depthwise=depthwise), YOLOXHead(80, width, depthwise=depthwise)).eval()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eps = 1e-3  # as its experiments set it
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items() if tensor.is_floating_point()}
    weights = noise.steady_weights(shapes)
    model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()}, strict=False)
    with torch.no_grad():
        outputs = model(torch.from_numpy(noise.images(64)))  # (pictures, cells, 85), decoded
    count = sum(parameter.numel() for parameter in model.parameters())
    return {"outputs": outputs[:, :, :8].numpy(), "outline": np.array([count, noise.checksum(shapes)])}


def run_loss():
    """The head's own forward pass, in which each last conv is made to give the fixed maps."""
    head = YOLOXHead(inputs.CLASSES, width=1 / 32).train()
    head.use_l1 = True
    maps = [torch.tensor(raw, dtype=torch.float32, requires_grad=True) for raw in inputs.maps()]
    for convs, channels in (
        (head.reg_preds, slice(0, 4)),
        (head.obj_preds, slice(4, 5)),
        (head.cls_preds, slice(5, None)),
    ):
        for conv, raw in zip(convs, maps, strict=True):
            conv.register_forward_hook(lambda *_, part=raw[:, channels]: part)
    owners = np.full((3, sum(raw[0, 0].numel() for raw in maps)), -1)
    assign = head.get_assignments

    def record(picture, *arguments):
        result = assign(picture, *arguments)
        _, is_object, _, boxes, _ = result
        owners[picture, is_object.numpy()] = boxes.numpy()
        return result

    head.get_assignments = record
    boxes, labels = inputs.truth()
    low, high = boxes[..., :2], boxes[..., 2:]
    rows = np.concatenate([labels[..., None] * high.any(2, keepdims=True), (low + high) / 2, high - low], 2)
    features = [torch.zeros(3, stride, *raw.shape[2:]) for stride, raw in zip(inputs.STRIDES, maps, strict=True)]
    total, *terms, _ = head(features, torch.tensor(rows, dtype=torch.float32))
    total.backward()
    gradients = {f"gradient {index}": raw.grad.numpy() for index, raw in enumerate(maps)}
    return {"owners": owners, "terms": np.array([term.item() for term in terms])} | gradients


arrays = run_loss()
for name, row in inputs.ROWS.items():
    arrays |= {f"{name} {key}": value for key, value in run_model(*row).items()}
np.savez_compressed(Path(__file__).with_name("yolox.npz"), **arrays)
