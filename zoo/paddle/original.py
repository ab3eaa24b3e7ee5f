"""Running another's inference program as it stands, for the parity check: without oneDNN or Paddle's passes."""

from collections.abc import Mapping

import numpy as np
from paddle import inference

from zoo.base.arrays import Array
from zoo.base.process import cpu_count
from zoo.files.paths import scratch
from zoo.paddle.programs import call_engine


def run_once(program: bytes, suffix: str, params: bytes, inputs: Mapping[str, Array]) -> list[Array]:
    """Its outputs in their order. `suffix` is that of the program's file, and `params` are the bytes of its tensors."""
    with scratch() as folder:
        paths = folder / f"model{suffix}", folder / "model.pdiparams"
        for path, data in zip(paths, (program, params), strict=True):
            path.write_bytes(data)
        config = inference.Config(*map(str, paths))
        config.disable_glog_info()
        config.disable_gpu()
        config.disable_onednn()
        config.switch_ir_optim(False)
        config.delete_pass("inplace_pass")
        config.set_cpu_math_library_num_threads(cpu_count())
        return call_engine(lambda: _run(config, inputs))


def _run(config: inference.Config, inputs: Mapping[str, Array]) -> list[Array]:
    predictor = inference.create_predictor(config)
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(np.ascontiguousarray(array))
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
