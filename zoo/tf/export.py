"""Writing SavedModel, Keras and LiteRT files, and running them."""

import io
import re
import warnings
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils

from zoo.backends.export_format import PIXELS, Artifact, ExportFormat
from zoo.backends.final_boxes import choose_boxes
from zoo.backends.protocol import Runner
from zoo.base.arrays import Array, DataFormat
from zoo.base.errors import ZooError, abridge, reason
from zoo.base.process import cpu_count, muffled
from zoo.files.paths import scratch
from zoo.graph.graph import INPUT
from zoo.graph.spec import BuiltSpec
from zoo.tf import box_ops, int8
from zoo.tf.model import Purpose, build
from zoo.tf.runtime import DATA_FORMAT

# The same functions as in `tensor_ops`, but ones that a Functional model can hold.
_SYMBOLIC: Any = SimpleNamespace(
    tensor=lambda value, like=None: np.asarray(value, np.float32),
    concat=keras.ops.concatenate,
    sigmoid=keras.ops.sigmoid,
    softmax=keras.ops.softmax,
    exp=keras.ops.exp,
    minimum=keras.ops.minimum,
    reshape=keras.ops.reshape,
    transpose=keras.ops.transpose,
)


def _build_model(artifact: Artifact, dtype: str, model_format: DataFormat, purpose: Purpose) -> keras.Model:
    """The export as one Keras model, which computes in the layout `model_format`."""
    if artifact.rounding:
        artifact = int8.with_markers(artifact)
    model = build(BuiltSpec(artifact.spec, model_format), artifact.weights, dtype=dtype, purpose=purpose)
    if artifact.rounding:
        int8.make_round(model, artifact.spec.graph, artifact.rounding)
    takes_pixels = artifact.input_dtype == PIXELS
    if model_format == artifact.data_format and not artifact.postprocess and not takes_pixels:
        return model

    def run(x: Any) -> list[Any]:
        return [keras.ops.cast(output, "float32") for output in tf.nest.flatten(model(x))]

    image = keras.Input(artifact.input_shape, name=INPUT, dtype=artifact.input_dtype)
    x = keras.ops.cast(image, "float32") if takes_pixels else image
    outputs = artifact.wrap_model(_SYMBOLIC, run, model_format, x)
    return keras.Model(image, outputs if artifact.spec.returns_list else outputs[0])


def _write_keras(path: Path, artifact: Artifact) -> None:
    _build_model(artifact, artifact.precision, artifact.data_format, "export").save(path)


def _open_keras(path: Path, artifact: Artifact) -> Runner:
    model = keras.models.load_model(path, compile=False, safe_mode=True)
    forward = tf.function(lambda batch: model(batch, training=False), autograph=False, reduce_retracing=True)
    return lambda batch: [np.asarray(output, np.float32) for output in tf.nest.flatten(forward(tf.constant(batch)))]


def _write_saved_model(path: Path, artifact: Artifact) -> None:
    model = _build_model(artifact, artifact.precision, DATA_FORMAT, "serving")  # not every CPU has kernels for NCHW
    _save_for_serving(path, artifact, model)


def _save_for_serving(path: Path, artifact: Artifact, model: keras.Model) -> None:
    def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = [tf.cast(output, tf.float32) for output in tf.nest.flatten(model(image, training=False))]
        if artifact.box_choice:
            corners, scores = outputs
            outputs = choose_boxes(box_ops, corners, scores, artifact.box_choice)
        return dict(zip(artifact.outputs, outputs, strict=True))

    module = tf.Module()
    module.tensors = [variable.value for variable in model.variables]
    signature = [tf.TensorSpec((None, *artifact.input_shape), artifact.input_dtype, INPUT)]
    module.serve = tf.function(serve, signature, autograph=False)
    tf.saved_model.save(module, str(path), signatures=module.serve)


def _open_saved_model(path: Path, artifact: Artifact) -> Runner:
    """Its outputs have only names: TensorFlow loads their dict in an order of its own."""
    loaded = tf.saved_model.load(str(path))

    def runner(batch: Array) -> list[Array]:
        outputs = loaded.signatures["serving_default"](**{INPUT: tf.constant(batch)})
        return [outputs[name].numpy() for name in artifact.outputs]

    return runner


def _write_litert(path: Path, artifact: Artifact) -> None:
    with scratch() as folder, redirect_stdout(io.StringIO()), muffled(quietly=ZooError):
        model = _build_model(artifact, "float32", "NHWC", "serving")
        _keep_to_builtin_ops(model)
        _save_for_serving(folder, artifact, model)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
        if artifact.precision == "float16" or (artifact.rounding and artifact.rounding.grids):
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if artifact.precision == "float16":
            converter.target_spec.supported_types = [tf.float16]
        try:
            content = converter.convert()
        except Exception as error:  # its ConverterError is not public
            lacking = dict.fromkeys(re.findall(r"'tf\.(\w+)' op is neither", str(error)))
            cause = f"it lacks the op {abridge(lacking)}" if lacking else reason(error)
            raise ZooError(f"LiteRT cannot hold {artifact.spec.name}: {cause}. Choose another format.") from error
    flatbuffer = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    _put_outputs_in_order(flatbuffer, list(artifact.outputs))
    if artifact.rounding:
        int8.restore_codes(flatbuffer, artifact)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(flatbuffer))


def _keep_to_builtin_ops(model: keras.Model) -> None:
    for operation in model.operations:
        if isinstance(operation, keras.Model) and hasattr(operation, "operations"):
            _keep_to_builtin_ops(operation)
        elif isinstance(operation, keras.layers.UpSampling2D) and operation.interpolation == "nearest":
            # Keras repeats rows and columns by reshaping, in which the converter loses the map's shape.
            operation.call = partial(_resize_nearest, factor=operation.size)
        elif type(operation).__name__ == "Argmax":  # Keras reads the bits of each number, to tell -0 from 0
            operation.call = partial(tf.argmax, axis=operation.axis, output_type=tf.int32)
        elif type(operation).__name__ == "Erf":
            operation.call = _erf


def _erf(x: tf.Tensor) -> tf.Tensor:
    """LiteRT has none. This is 7.1.26 of Abramowitz and Stegun, which is as exact as float32."""
    t = 1 / (1 + 0.3275911 * tf.abs(x))
    series = tf.math.polyval([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592], t) * t
    return tf.sign(x) * (1 - series * tf.exp(-tf.square(x)))


def _resize_nearest(x: tf.Tensor, factor: tuple[int, int]) -> tf.Tensor:
    _, height, width, _ = x.shape
    return tf.image.resize(x, (height * factor[0], width * factor[1]), "nearest")


def _put_outputs_in_order(model: Any, names: list[str]) -> None:
    """The converter lists the graph's outputs in an order of its own, and the signature's by the alphabet."""
    (signature,) = model.signatureDefs
    signature.outputs.sort(key=lambda output: names.index(output.name.decode()))
    model.subgraphs[signature.subgraphIndex].outputs = [output.tensorIndex for output in signature.outputs]


def _open_litert(path: Path, artifact: Artifact) -> Runner:
    """It takes the outputs by name, since the first release left them in the converter's order."""
    with muffled(quietly=Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it is moving to a package of its own
        interpreter = tf.lite.Interpreter(model_content=path.read_bytes(), num_threads=cpu_count())
        serve = interpreter.get_signature_runner()
    is_first_call = True

    def runner(batch: Array) -> list[Array]:
        nonlocal is_first_call
        with muffled(quietly=Exception) if is_first_call else nullcontext():  # which announces its delegate
            outputs = serve(**{INPUT: batch})
        is_first_call = False
        return [outputs[name] for name in artifact.outputs]

    return runner


_PRECISIONS = dict.fromkeys(("float32", "float16", "bfloat16"), "")
_LITERT_PRECISIONS = {
    "float32": "",
    "float16": "the weights are stored in it, and on a CPU the arithmetic is float32",
    "int8": "",
}
FORMATS = {
    "savedmodel": ExportFormat(_write_saved_model, _open_saved_model, "NHWC", _PRECISIONS),
    "keras": ExportFormat(_write_keras, _open_keras, "NHWC", _PRECISIONS, trainable=True, has_nms=False),
    "litert": ExportFormat(_write_litert, _open_litert, "NHWC", _LITERT_PRECISIONS, free_size=False),
}
