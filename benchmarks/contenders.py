"""One contender of `inference.py`, in a process of its own: contenders.py KIND MODEL VARIANT SCRATCH SIDE BATCH...

Each takes float32 NumPy in its own layout, and fetches NumPy. Only the kinds that need twinzoo import it, so timm may
live in another environment.
"""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from turns import serve

Run = Callable[[Any], Any]
CORES = len(os.sched_getaffinity(0))


def twinzoo(model: str, variant: str, scratch: str) -> tuple[Run, bool]:
    """Returns the function, and whether channels come first."""
    import zoo

    zoo.tune_cpu(onednn=True)
    where, precision, *switches = variant.split()
    if "plain" in switches:
        os.environ["ZOO_WINOGRAD"] = "0"
    how: dict[str, Any] = {"engine": where} if where == "openvino" else {"backend": where}
    predictor = zoo.Predictor(f"{scratch}/model.safetensors", precision=precision, **how)
    return predictor.run, predictor.data_format == "NCHW"


def keras_applications(model: str, variant: str, scratch: str) -> tuple[Run, bool]:
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as for ours
    import keras
    import tensorflow as tf

    keras.config.set_dtype_policy(variant)
    by_name = {name.lower(): name for name in dir(keras.applications) if name[0].isupper()}
    name = by_name[model.replace("_", "")]
    network = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    forward = tf.function(lambda x: network(x, training=False))
    return lambda batch: forward(batch).numpy(), False


def paddle_vision(model: str, variant: str, scratch: str) -> tuple[Run, bool]:
    import paddle

    network = vars(paddle.vision.models)[model]()
    network.eval()
    if variant == "eager":
        return paddle.no_grad()(lambda batch: network(paddle.to_tensor(batch)).numpy()), True
    prefix = f"{scratch}/paddle-{variant}"
    paddle.jit.save(network, prefix, [paddle.static.InputSpec([None, 3, 224, 224])])
    return paddle_program(prefix, variant)


def paddle_inference(model: str, variant: str, scratch: str) -> tuple[Run, bool]:
    return paddle_program(f"{scratch}/paddle/model", variant)


def paddle_program(prefix: str, variant: str) -> tuple[Run, bool]:
    import paddle

    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.enable_onednn()
    if variant == "bfloat16":
        config.enable_onednn_bfloat16()
    config.set_cpu_math_library_num_threads(CORES)
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)

    def run(batch: Any) -> Any:
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(batch)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run, True


def onnx_runtime(model: str, variant: str, scratch: str) -> tuple[Run, bool]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(f"{scratch}/model.onnx", options)
    return lambda batch: session.run(None, {"input": batch}), True


def openvino(model: str, variant: str, scratch: str) -> tuple[Run, bool]:
    import openvino

    @cache
    def compiled(shape: tuple[int, ...]) -> Any:
        network = openvino.Core().read_model(f"{scratch}/model.onnx")
        network.reshape(list(shape))
        return openvino.compile_model(
            network, "CPU", {"INFERENCE_PRECISION_HINT": variant, "INFERENCE_NUM_THREADS": CORES}
        )

    return lambda batch: compiled(batch.shape)(batch), True


def timm(model: str, variant: str, scratch: str) -> tuple[Run, bool]:
    import timm
    import torch

    torch.set_num_threads(CORES)
    network = timm.create_model({"mobilenet_v2": "mobilenetv2_100"}.get(model, model)).eval()
    return torch.inference_mode()(lambda batch: network(torch.from_numpy(batch)).numpy()), True


def main(kind: str, model: str, variant: str, scratch: str, side: str, *sizes: str) -> None:
    try:
        run, channels_first = globals()[kind](model, variant, scratch)
    except LookupError as error:
        if error.args[0] not in (model, model.replace("_", "")):
            raise
        serve([])  # this zoo lacks the model
        return
    shape = (3, int(side), int(side)) if channels_first else (int(side), int(side), 3)
    batches = [np.random.default_rng(0).standard_normal((int(size), *shape), np.float32) for size in sizes]
    serve([partial(run, batch) for batch in batches])


if __name__ == "__main__":
    main(*sys.argv[1:])
