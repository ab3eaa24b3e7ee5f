"""The steps that each Paddle toolkit names in its YAML. Arguments and defaults are those of its deployment code.

A size is (height, width) in PaddleDetection, PaddleX 2 and PaddleOCR, and (width, height) in the others.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from zoo.base.errors import ZooError
from zoo.graph.builder import pair
from zoo.graph.ops import Pair
from zoo.graph.spec import IMAGENET_MEAN, IMAGENET_STD
from zoo.importers.paddle.pipeline import Pipeline, round_up

Size = int | tuple[int, int]
Numbers = tuple[float, ...]
Transform = Callable[..., None]  # takes the Pipeline, and the step's arguments by name


def _from_width_first(size: Size) -> Pair:
    width, height = pair(size)
    return height, width


def _change_nothing(pipeline: Pipeline, **arguments: Any) -> None:
    """A step that moves the channel axis, or that handles labels."""


# PaddleClas, and PaddleOCR, whose files have the same form.


def _decode(
    pipeline: Pipeline,
    to_rgb: bool = True,
    img_mode: Literal["RGB", "BGR"] = "RGB",
    channel_first: Any = None,
    to_np: Any = None,
    backend: Any = None,
) -> None:
    if not to_rgb or img_mode == "BGR":
        pipeline.reverse_channels()


def _resize_image(
    pipeline: Pipeline,
    size: Size | None = None,
    resize_short: int = 0,
    interpolation: int | str = "bilinear",
    backend: str = "cv2",
    return_numpy: Any = None,
) -> None:
    pipeline.resample(interpolation, "Pillow" if backend.lower() == "pil" else "OpenCV")
    if resize_short > 0:
        pipeline.resize_short_side(resize_short)
    elif size is not None:
        pipeline.stretch(_from_width_first(size))
    else:
        raise ZooError("it has neither size nor resize_short.")


def _crop_image(pipeline: Pipeline, size: Size = 224) -> None:
    pipeline.crop_centre(_from_width_first(size))


def _normalize_image(
    pipeline: Pipeline,
    scale: float | str = 1 / 255,
    mean: Numbers = IMAGENET_MEAN,
    std: Numbers = IMAGENET_STD,
    channel_num: Literal[3] = 3,
    order: Any = None,
    output_fp16: Any = None,
) -> None:
    pipeline.normalize(_read_quotient(scale) if isinstance(scale, str) else scale, mean, std)


def _read_quotient(text: str) -> float:
    """Such as 1.0/255.0. The toolkits run this text as Python."""
    numerator, slash, denominator = text.partition("/")
    try:
        quotient = float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        quotient = np.nan
    if not np.isfinite(quotient):
        raise ZooError(f"its scale {text!r:.40} is not a number, nor one divided by another.")
    return quotient


def _resize_text_page(
    pipeline: Pipeline,
    image_shape: tuple[int, int] | None = None,
    keep_ratio: bool = False,
    limit_side_len: int = 736,
    resize_long: int | None = None,
    limit_type: Any = None,
) -> None:
    if image_shape and not keep_ratio:
        pipeline.stretch(image_shape)
    else:
        pipeline.fit_inside(round_up(image_shape or pair(resize_long or limit_side_len), 32))


def _resize_text_line(pipeline: Pipeline, image_shape: tuple[int, int, int], eval_mode: Any = None) -> None:
    pipeline.fit_inside(image_shape[1:])
    pipeline.normalize(1 / 255, (0.5,), (0.5,))


_OCR_LABEL_STEPS = ("KeepKeys", "DetLabelEncode", "ClsLabelEncode", "CTCLabelEncode", "MultiLabelEncode")
PADDLE_CLAS: dict[str, Transform] = {
    "DecodeImage": _decode,
    "ResizeImage": _resize_image,
    "CropImage": _crop_image,
    "NormalizeImage": _normalize_image,
    "DetResizeForTest": _resize_text_page,
    "RecResizeImg": _resize_text_line,
    "ClsResizeImg": _resize_text_line,
    **dict.fromkeys(("ToCHWImage", *_OCR_LABEL_STEPS), _change_nothing),
}


# PaddleDetection.


def _resize_for_detection(
    pipeline: Pipeline,
    target_size: Size,
    keep_ratio: bool | None = None,
    interp: int | str = 1,
    max_size: int | None = None,
    use_cv2: bool = True,
    image_shape: Any = None,
) -> None:
    """Before version 2, there was no `keep_ratio`, and a `max_size` above 0 stood for it."""
    pipeline.resample(interp, "OpenCV" if use_cv2 else "Pillow")
    size = pair(target_size)
    if max_size:
        pipeline.resize_short_side(min(size), max_size)
    elif keep_ratio or (keep_ratio is None and max_size is None):
        pipeline.fit_inside(size)
    else:
        pipeline.stretch(size)


def _letterbox(pipeline: Pipeline, target_size: Size) -> None:
    pipeline.resample("area")
    pipeline.fit_inside(pair(target_size))


def _warp_affine(
    pipeline: Pipeline, input_h: int = 512, input_w: int = 512, keep_res: Any = None, pad: Any = None
) -> None:
    pipeline.reverse_channels()
    pipeline.fit_inside((input_h, input_w))


def _normalize_for_detection(
    pipeline: Pipeline,
    mean: Numbers = IMAGENET_MEAN,
    std: Numbers = IMAGENET_STD,
    is_scale: bool = True,
    norm_type: Literal["mean_std", "none"] = "mean_std",
    is_channel_first: Any = None,
) -> None:
    if norm_type == "none":
        mean, std = (0.0,), (1.0,)
    pipeline.normalize(1 / 255 if is_scale else 1.0, mean, std)


def _permute(pipeline: Pipeline, to_bgr: bool = False, channel_first: Any = None) -> None:
    if to_bgr:
        pipeline.reverse_channels()


def _pad_for_detection(pipeline: Pipeline, size: Size, fill_value: Any = None) -> None:
    pipeline.pad(pair(size))


def _pad_to_stride(pipeline: Pipeline, stride: int = 0) -> None:
    pipeline.pad_to_multiple(stride)


PADDLE_DETECTION: dict[str, Transform] = {
    "Resize": _resize_for_detection,
    "LetterBoxResize": _letterbox,
    "WarpAffine": _warp_affine,
    "NormalizeImage": _normalize_for_detection,
    "Normalize": _normalize_for_detection,
    "Permute": _permute,
    "Pad": _pad_for_detection,
    "PadStride": _pad_to_stride,
}


# PaddleSeg, and PaddleX 1 and 2, which have much the same steps.


def _resize(
    order: Callable[[Size], Pair],
    pipeline: Pipeline,
    target_size: Size = 512,
    keep_ratio: bool = False,
    size_divisor: int = 1,
    interp: int | str = "linear",
) -> None:
    pipeline.resample(interp)
    size = round_up(order(target_size), max(size_divisor, 1))
    if keep_ratio:
        pipeline.fit_inside(size)
    else:
        pipeline.stretch(size)


def _resize_by_short(pipeline: Pipeline, short_size: int = 256, max_size: float = -1, interp: int | str = 1) -> None:
    pipeline.resample(interp)
    pipeline.resize_short_side(short_size, int(max_size) if max_size > 0 else None)


def _resize_by_long(pipeline: Pipeline, long_size: int = 256, interp: int | str = 1) -> None:
    pipeline.resample(interp)
    pipeline.fit_inside(pair(long_size))


def _center_crop(pipeline: Pipeline, crop_size: int = 224) -> None:
    pipeline.crop_centre(pair(crop_size))


def _pad(
    order: Callable[[Size], Pair],
    pipeline: Pipeline,
    target_size: Size | None = None,
    size_divisor: int = 1,
    coarsest_stride: int = 1,
    **place_and_colour: Any,
) -> None:
    if target_size:
        pipeline.pad(order(target_size))
    else:
        pipeline.pad_to_multiple(max(size_divisor, coarsest_stride))


def _normalize_range(
    pipeline: Pipeline,
    mean: Numbers = (0.5,),
    std: Numbers = (0.5,),
    min_val: Numbers = (0.0,),
    max_val: Numbers = (255.0,),
    is_scale: Any = None,  # which PaddleX 2 stores and never reads
) -> None:
    """Pixels go from `min_val` and `max_val` to 0 and 1, before the mean is taken off."""
    if len({len(mean), len(std), len(min_val), len(max_val)} - {1}) > 1:
        raise ZooError("its lists have different lengths.")
    span = np.subtract(max_val, min_val) / 255
    pipeline.normalize(1 / 255, (np.divide(min_val, 255) + mean * span).tolist(), (std * span).tolist())


def _with_sizes(order: Callable[[Size], Pair]) -> dict[str, Transform]:
    return {
        "Resize": partial(_resize, order),
        "ResizeByShort": _resize_by_short,
        "ResizeByLong": _resize_by_long,
        "CenterCrop": _center_crop,
        "Padding": partial(_pad, order),
        "Normalize": _normalize_range,
        **{f"Arrange{kind}": _change_nothing for kind in ("Classifier", "Segmenter", "YOLOv3", "FasterRCNN")},
    }


PADDLE_SEG = PADDLEX_1 = _with_sizes(_from_width_first)
PADDLEX_2 = _with_sizes(pair)
PADDLEX_3_SEG = PADDLE_SEG | {"Resize": partial(_resize, _from_width_first, keep_ratio=True, size_divisor=32)}
