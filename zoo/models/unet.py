"""U-Net (Ronneberger et al., 2015), with padded convs, batch norms, and a classifier's trunk as its encoder."""

from attrs import field, frozen

from zoo.base.schema import not_empty, within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.models.segmenters import classify_pixels, conv_norm_relu, finish_segmenter


@frozen
class Cfg:
    backbone: ModelSpec
    # Of the decoder's stages, coarsest first. Each takes the next finer map, or without one just enlarges.
    widths: tuple[int, ...] = field(default=(128, 64, 48, 32), validator=[not_empty, within(1)])


def stage(g: Builder, x: Value, skip: Value | None, width: int) -> Value:
    x = g.concat(g.apply(ops.Stretch(), x, skip), skip) if skip else g.upsample(x, 2)
    x = conv_norm_relu(g, ("conv1", "bn1"), x, width, 3)
    return conv_norm_relu(g, ("conv2", "bn2"), x, width, 3)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(448)
    with g.scope("backbone"):
        features = g.include(cfg.backbone.graph, g.input)
    x, *skips = reversed(features)
    with g.scope("decoder"):
        x = conv_norm_relu(g, ("conv", "bn"), x, 2 * cfg.widths[0], 1)
        for index, width in enumerate(cfg.widths):
            skip = skips[index] if index < len(skips) else None
            is_fine = 2 * x.shape[1] >= g.input.shape[1]
            if skip is None and is_fine:
                break
            with g.scope(f"stages.{index}"):
                x = stage(g, x, skip, width)
    return finish_segmenter(g, classify_pixels(g, "head", x), cfg.backbone, features)
