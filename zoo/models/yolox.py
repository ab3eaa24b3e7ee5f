"""YOLOX (Ge et al., 2021, https://arxiv.org/abs/2107.08430), under the names of the official checkpoints."""

from attrs import evolve, field, frozen

from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.graph.task_records import AnchorFreeDetection
from zoo.graph.values import UNIFORM, Init
from zoo.models.yolo import COCO_CLASSES

PREPROCESSING = Preprocessing(
    resize="letterbox",
    crop_fraction=1.0,
    channel_order="bgr",
    scale=1.0,
    mean=(0.0,),
    std=(1.0,),
    antialias=False,
    letterbox_align="top_left",
    letterbox_grey=114,
)
_SPP_WINDOWS = (5, 9, 13)


@frozen
class Cfg:
    depth: float = field(validator=within(0.01, 10))  # a factor on the blocks of each stage
    width: float = field(validator=within(1 / 32, 10))  # a factor on the channels
    depthwise: bool = False  # whether each 3x3 conv after the stem is a depthwise and a pointwise one
    activation: ops.Function = "silu"


def unit(g: Builder, cfg: Cfg, name: str, x: Value, width: int, kernel: int, stride: int = 1, groups: int = 1) -> Value:
    with g.scope(name):
        x = g.conv("conv", x, width, kernel, stride, groups=groups, init=UNIFORM)
        x = g.batch_norm("bn", x)
        return g.activation(x, cfg.activation, slope=0.1 if cfg.activation == "leaky_relu" else 0.0)


def spatial_unit(g: Builder, cfg: Cfg, name: str, x: Value, width: int, stride: int = 1) -> Value:
    if not cfg.depthwise:
        return unit(g, cfg, name, x, width, 3, stride)
    x = unit(g, cfg, f"{name}.dconv", x, x.channels, 3, stride, groups=x.channels)
    return unit(g, cfg, f"{name}.pconv", x, width, 1)


def focus(g: Builder, x: Value) -> Value:
    """Each square of four pixels becomes one pixel of four times the channels, column by column."""
    rows = [g.apply(ops.Slice(axis=1, start=start, step=2), x) for start in (0, 1)]
    return g.concat(*(g.apply(ops.Slice(axis=2, start=start, step=2), each) for start in (0, 1) for each in rows))


def csp_layer(g: Builder, cfg: Cfg, name: str, x: Value, width: int, depth: int, shortcut: bool = False) -> Value:
    """Half of the channels pass through the blocks, and the others go around them."""
    with g.scope(name):
        through = unit(g, cfg, "conv1", x, width // 2, 1)
        around = unit(g, cfg, "conv2", x, width // 2, 1)
        for index in range(depth):
            with g.scope(f"m.{index}"):
                y = unit(g, cfg, "conv1", through, through.channels, 1)
                y = spatial_unit(g, cfg, "conv2", y, through.channels)
                through = g.add(y, through) if shortcut else y
        return unit(g, cfg, "conv3", g.concat(through, around), width, 1)


def spatial_pyramid(g: Builder, cfg: Cfg, name: str, x: Value) -> Value:
    with g.scope(name):
        y = unit(g, cfg, "conv1", x, x.channels // 2, 1)
        pools = [g.max_pool(y, window, 1, "same") for window in _SPP_WINDOWS]
        return unit(g, cfg, "conv2", g.concat(y, *pools), x.channels, 1)


def csp_darknet(g: Builder, cfg: Cfg, depth: int) -> list[Value]:
    """The maps at strides 2 to 32."""
    with g.scope("stem"):
        x = unit(g, cfg, "conv", focus(g, g.input), int(64 * cfg.width), 3)
    features = [x]
    for name, blocks in (("dark2", depth), ("dark3", 3 * depth), ("dark4", 3 * depth)):
        x = spatial_unit(g, cfg, f"{name}.0", x, 2 * x.channels, stride=2)
        x = csp_layer(g, cfg, f"{name}.1", x, x.channels, blocks, shortcut=True)
        features.append(x)
    x = spatial_unit(g, cfg, "dark5.0", x, 2 * x.channels, stride=2)
    x = spatial_pyramid(g, cfg, "dark5.1", x)
    return [*features, csp_layer(g, cfg, "dark5.2", x, x.channels, depth)]


def path_aggregation(g: Builder, cfg: Cfg, c3: Value, c4: Value, c5: Value, depth: int) -> list[Value]:
    """From the coarsest map to the finest, and back. Map number n has a stride of 2 ** n."""
    lateral5 = unit(g, cfg, "lateral_conv0", c5, c4.channels, 1)
    x = csp_layer(g, cfg, "C3_p4", g.concat(g.upsample(lateral5, 2), c4), c4.channels, depth)
    lateral4 = unit(g, cfg, "reduce_conv1", x, c3.channels, 1)
    p3 = csp_layer(g, cfg, "C3_p3", g.concat(g.upsample(lateral4, 2), c3), c3.channels, depth)

    x = spatial_unit(g, cfg, "bu_conv2", p3, c3.channels, stride=2)
    p4 = csp_layer(g, cfg, "C3_n3", g.concat(x, lateral4), c4.channels, depth)
    x = spatial_unit(g, cfg, "bu_conv1", p4, c4.channels, stride=2)
    p5 = csp_layer(g, cfg, "C3_n4", g.concat(x, lateral5), c5.channels, depth)
    return [p3, p4, p5]


def decoupled_head(g: Builder, cfg: Cfg, level: int, x: Value) -> tuple[Value, Value]:
    """A level's output, and the part of it that is the classes."""

    def tower(name: str, y: Value) -> Value:
        for index in range(2):
            y = spatial_unit(g, cfg, f"{name}.{level}.{index}", y, y.channels)
        return y

    def predict(name: str, y: Value, channels: int) -> Value:
        return g.conv(f"{name}.{level}", y, channels, 1, bias=True, init=Init("normal", 0.01))

    x = unit(g, cfg, f"stems.{level}", x, int(256 * cfg.width), 1)
    classes = predict("cls_preds", tower("cls_convs", x), COCO_CLASSES)
    x = tower("reg_convs", x)
    return g.concat(predict("reg_preds", x, 4), predict("obj_preds", x, 1), classes), classes


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(640, epsilon=1e-3, momentum=0.97)
    depth = max(1, round(3 * cfg.depth))
    with g.scope("backbone"):
        with g.scope("backbone"):
            features = csp_darknet(g, cfg, depth)
        *_, c3, c4, c5 = features
        levels = path_aggregation(g, cfg, c3, c4, c5, depth)
    with g.scope("head"):
        outputs, classes = zip(*(decoupled_head(g, cfg, level, x) for level, x in enumerate(levels)), strict=True)
    graph = evolve(g.finish(*outputs, features=features), heads=tuple(value.name for value in classes))
    return ModelSpec(graph, AnchorFreeDetection(), PREPROCESSING)
