"""Write stages.npz: what hooks on timm's stages and blocks see, and Grad-CAM by torch.

Run it from the repository's root, in an environment of its own that has torch and timm:

    python -m tests.oracle.make_stages
"""

from pathlib import Path

import numpy as np
import timm
import torch

from tests.oracle import noise, stages


def watch(name, options, cam_layer):
    model = timm.create_model(name, **options).eval()
    shapes = {key: value.shape for key, value in model.state_dict().items() if value.ndim}
    model.load_state_dict({key: torch.from_numpy(value) for key, value in noise.weights(shapes).items()})
    inputs, outputs, kept = {}, {}, []

    def digest(x):
        return stages.digest((torch.cat(x, 1) if isinstance(x, list) else x).detach().numpy())

    for key, module in model.named_modules():
        if key and (list(module.children()) or isinstance(module, torch.nn.Conv2d | torch.nn.Linear)):
            module.register_forward_pre_hook(lambda _, x, key=key: inputs.update({key: digest(x[0])}))
            module.register_forward_hook(lambda _, x, y, key=key: outputs.update({key: digest(y)}))
    model.get_submodule(cam_layer).register_forward_hook(lambda _, x, y: kept.append(y))
    logits = model(torch.from_numpy(noise.images(stages.SIZE)))
    [gradient] = torch.autograd.grad(logits[:, stages.CLASS].sum(), kept)
    return {
        f"{name} names": np.array(list(outputs), "S"),
        f"{name} digests": np.array([(inputs[key], outputs[key]) for key in outputs]),
        f"{name} cam": stages.grad_cam(kept[0].detach().numpy(), gradient.numpy()),
    }


if __name__ == "__main__":
    arrays = {}
    for name, (options, _, cam_layer) in stages.MODELS.items():
        arrays |= watch(name, options, cam_layer)
    np.savez_compressed(Path(__file__).with_name("stages.npz"), **arrays)
