"""Describing, building, saving and loading models."""

from collections.abc import Sequence
from typing import Any

from zoo import registry
from zoo.backends import lookup as backends
from zoo.backends.precision import DEFAULT_DTYPE, pick_dtype
from zoo.backends.protocol import Model
from zoo.backends.referee import pick_referee
from zoo.base.arrays import Weights
from zoo.base.errors import ZooError
from zoo.base.schema import count, structure
from zoo.files.paths import PathLike, as_path, atomic, names_folder
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.loading import formats, sharing
from zoo.loading.defaults import warn_of_default_preprocessing
from zoo.loading.parity import check_import
from zoo.loading.reference import ModelArgument, Named, WeightsArgument, backend_of, parse_model, parse_weights
from zoo.loading.request import Request, given, make_request, starting_request
from zoo.loading.resolve import describe_model, load_as_it_is, resolve
from zoo.loading.statement import LabelsArgument, OutputsArgument, PreprocessingArgument
from zoo.tasks import lookup as tasks
from zoo.weights.checkpoint import stored_as
from zoo.weights.formats import safetensors


def describe(model: ModelArgument, /, **options: Any) -> ModelSpec:
    """Describe a model. No framework is loaded, and no tag's weights are fetched.

    Args:
        model: A name, `name.tag`, a YAML or Darknet cfg file, or anything that `load` opens.
        **options: Those of `build` and `load` that shape the model.

    Returns:
        Its ModelSpec.

    Raises:
        ZooError: For an unknown name or option, or a file that holds no model.

    Example:
        >>> zoo.describe("resnet18", num_classes=10).num_params
        11181642
    """
    return describe_model(parse_model(model), options)


def build(
    name: PathLike,
    /,
    backend: str | None = None,
    *,
    pretrained: bool = False,
    weights: WeightsArgument | None = None,
    num_classes: int | None = None,
    in_channels: int | None = None,
    input_size: int | tuple[int, int] | None = None,
    data_format: str | None = None,
    features_only: bool = False,
    out_indices: int | Sequence[int] | None = None,
    dtype: str = DEFAULT_DTYPE,
    seed: int = 0,
    **cfg: Any,
) -> Model:
    """Build a native model from its name.

    Args:
        name: A name, `name.tag`, or a YAML or Darknet cfg file.
        backend: "tf" or "paddle". It may be left out where only one is installed.
        pretrained: Whether to take the model's default weights, or without any, those of its backbone.
        weights: In place of those: a tag, `name.tag`, a path, `hf:owner/repo`, a dict of arrays or a native model.
        num_classes: The width of the head, which is new if the weights have another. 0 gives embeddings.
        in_channels: The channels of the input. The stem of any weights is adapted to them.
        input_size: The side, or the (height, width), that pictures are resized to.
        data_format: "NHWC", the default on TensorFlow, or "NCHW", the default on Paddle.
        features_only: Whether to return a list of feature maps, one a stage, finest first.
        out_indices: With `features_only`, which maps: a list of their numbers in the whole model's
            `describe(name).feature_info`, or a count of the last ones. Negative numbers count from the end. As in
            timm, the maps come finest first whatever the list's order. A ViT's numbers are those of its blocks.
        dtype: "float32", "float16", "bfloat16" or "float64". On TensorFlow, "policy" follows Keras's global policy,
            such as mixed_bfloat16, and keeps the head in float32.
        seed: Decides the initial weights, which are the same on both backends.
        **cfg: Fields of the model's family, in place of its row's; and `resize`. ResNets, MobileNets, EfficientNets
            and PP-LCNets take `output_stride`, 8, 16 or 32: any stride beyond it becomes a dilation, so that the last
            maps are larger. The same weights fit.

    Returns:
        A Functional `keras.Model`, or a `paddle.nn.Layer`, from a preprocessed batch to logits.

    Raises:
        ZooError: For an unknown name, option or backend, and for weights that cannot be had or do not fit.

    Example:
        >>> model = zoo.build("resnet_cifar32", backend="paddle", pretrained=True, num_classes=3)
        >>> zoo.describe(model).num_classes
        3
    """
    model = parse_model(name)
    if not isinstance(model, Named):
        raise ZooError(f"{model} is not a model's name. Open a saved model with zoo.load, or pass it as weights=.")
    options = _shaping_options(num_classes, in_channels, input_size, features_only, out_indices) | cfg
    pretrained = structure(pretrained, bool, "pretrained")
    seed = count(seed, "seed", 0)
    if model.entry.builders and not pretrained and weights is None:
        changed = given(dtype=None if dtype == "float32" else dtype, data_format=data_format, seed=seed or None)
        return _build_hand_written(model.entry, backend, options | changed)
    return _build_native(starting_request(model, weights, pretrained, options, seed), backend, data_format, dtype)


def load(
    path: ModelArgument,
    /,
    backend: str | None = None,
    *,
    task: str | None = None,
    outputs: OutputsArgument = None,
    preprocessing: PreprocessingArgument = None,
    labels: LabelsArgument = None,
    num_classes: int | None = None,
    in_channels: int | None = None,
    input_size: int | tuple[int, int] | None = None,
    data_format: str | None = None,
    features_only: bool = False,
    out_indices: int | Sequence[int] | None = None,
    dtype: str = DEFAULT_DTYPE,
    seed: int = 0,
) -> Model:
    """Open a whole model, with its weights, on either backend.

    Args:
        path: A file that `save` wrote, `hf:owner/repo`, an ONNX or Keras file, a Paddle inference program, or a live
            Keras model or Paddle layer.
        backend: "tf" or "paddle". It may be left out where only one is installed.
        task: "classification", "multi_label", "regression", "detection", "segmentation" or "embedding", in place of
            what the last layers tell.
        outputs: Where to cut the model: names in its source, or else those of the layers that `zoo show` lists.
        preprocessing: A Preprocessing, or a mapping of those of its fields that are to change.
        labels: The class names, or a file with one a line.
        num_classes: As for `build`.
        in_channels: As for `build`.
        input_size: As for `build`. A live Paddle layer needs it.
        data_format: As for `build`.
        features_only: As for `build`.
        out_indices: As for `build`.
        dtype: As for `build`.
        seed: Decides the weights of a new head.

    Returns:
        A Functional `keras.Model`, or a `paddle.nn.Layer`.

    Raises:
        ZooError: If the file is missing, damaged, of a newer format, or holds weights alone.

    Example:
        >>> zoo.save(zoo.build("resnet_cifar20", backend="paddle"), "model.safetensors")
        >>> model = zoo.load("model.safetensors", backend="tf")
    """
    options = _shaping_options(num_classes, in_channels, input_size, features_only, out_indices)
    options |= given(task=task, outputs=outputs, preprocessing=preprocessing, labels=labels)
    request = make_request(parse_weights(path), "own", options, seed=count(seed, "seed", 0))
    return _build_native(request, backend, data_format, dtype)


def save(
    model: ModelArgument,
    path: PathLike,
    *,
    dtype: str | None = None,
    input_size: int | tuple[int, int] | None = None,
    task: str | None = None,
    outputs: OutputsArgument = None,
    preprocessing: PreprocessingArgument = None,
    labels: LabelsArgument = None,
) -> None:
    """Write a model's ModelSpec and weights as one safetensors file, which `load` opens on either backend.

    Args:
        model: One from `build`, or anything that `load` opens. An imported one is checked against its original.
        path: The file. If the write fails, an older file there stays whole. A folder that exists, or a name that
            ends in a slash, becomes a repository for the hub: model.safetensors, and a model card in README.md.
        dtype: That of the stored weights. "float16" and "bfloat16" halve the file. The default is the model's own.
        input_size: As for `load`.
        task: As for `load`.
        outputs: As for `load`.
        preprocessing: As for `load`.
        labels: As for `load`.

    Raises:
        ZooError: If the model cannot be imported, the name suggests another format, or the write fails.

    Example:
        >>> zoo.save(zoo.build("resnet_cifar20", backend="paddle"), "half.safetensors", dtype="float16")
    """
    reference = parse_model(model)
    suffix = as_path(path).suffix.lower()
    is_folder = names_folder(path)
    if is_folder:
        sharing.check_folder(as_path(path))
    elif suffix in formats.extensions() and suffix not in safetensors.FORMAT.extensions:
        raise ZooError(f"save writes safetensors, not what the name {path} suggests. For that, use zoo.convert.")
    options = given(input_size=input_size, task=task, outputs=outputs, preprocessing=preprocessing, labels=labels)
    loaded = load_as_it_is(reference, options=options)
    check_import(loaded, str(reference), [pick_referee(None, backend_of(reference))])
    weights = stored_as(loaded.weights, dtype)
    if is_folder:
        sharing.write_folder(as_path(path), loaded.spec, weights, reference)
    else:
        with atomic(path) as partial:
            safetensors.write(partial, loaded.spec, weights)


def get_weights(model: Model) -> Weights:
    """Copy a model's tensors, batch-norm statistics included.

    Args:
        model: One from `build` or `load`.

    Returns:
        NumPy arrays under canonical names. Conv kernels are OIHW and dense ones (out, in), on either backend.

    Raises:
        ZooError: If the model's layers were changed after it was built.

    Example:
        >>> zoo.get_weights(zoo.build("resnet_cifar20", backend="tf"))["conv1.weight"].shape
        (16, 3, 3, 3)
    """
    backend, built = backends.identify(model)
    return backend.get_weights(model, built.spec.graph)


def load_weights(model: Model, source: WeightsArgument) -> None:
    """Replace all of a model's weights, and take the source's preprocessing and labels if it has them.

    Args:
        model: One from `build` or `load`.
        source: A tag of that model, `name.tag`, a path, `hf:owner/repo`, a dict of arrays or a native model.

    Raises:
        ZooError: If any tensor is missing, extra or misshapen. The model then stays as it was.

    Example:
        >>> model = zoo.build("resnet_cifar32", backend="paddle")
        >>> zoo.load_weights(model, "cifar10")
        >>> zoo.describe(model).labels[3]
        'cat'
    """
    backend, built = backends.identify(model)
    loaded = resolve(make_request(parse_model(model), parse_weights(source, built.spec.name)))
    backend.set_weights(model, loaded.spec.graph, loaded.weights)
    backend.relabel(model, loaded.spec)


def _shaping_options(
    num_classes: object, in_channels: object, input_size: object, features_only: object, out_indices: object
) -> dict[str, Any]:
    sizes = given(num_classes=num_classes, in_channels=in_channels, input_size=input_size)
    return sizes | given(features_only=features_only or None, out_indices=out_indices)


def _build_native(request: Request, backend_name: str | None, data_format: str | None, dtype: object) -> Model:
    """The backend's own arguments are checked first, so that none of them waits for a download."""
    backend = backends.load(backend_name)
    layout = backends.pick_data_format(data_format, backend.DATA_FORMAT)
    precision = pick_dtype(backend, dtype)
    loaded = resolve(request)
    spec = tasks.settle(loaded.spec, loaded.weights, None)
    if loaded.lifted:
        warn_of_default_preprocessing(spec)
    return backend.build(BuiltSpec(spec, layout), loaded.weights, request.seed, precision)


def _build_hand_written(entry: registry.Entry, backend: str | None, options: dict[str, Any]) -> Model:
    if backend is None and len(entry.builders) == 1:
        (backend,) = entry.builders
    builder = entry.builders.get(backends.choose(backend))
    if builder is None:
        raise ZooError(f"{entry.name} is hand-written for {' and '.join(entry.builders)} alone. Use that backend.")
    keywords = {**entry.row, **options}
    registry.check_call(entry.name, builder, keywords)
    return builder(**keywords)
