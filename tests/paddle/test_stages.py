"""Stages and blocks are sublayers like those of a model written in Paddle."""

import copy
import pickle
import re
import runpy
import sys
import weakref

import numpy as np
import paddle
import pytest
from attrs import evolve
from paddle import nn
from PIL import Image

import zoo
from tests import support
from tests.oracle import noise, stages
from tests.support import assert_parity, lively, with_exhaustive
from zoo.base.arrays import relayout
from zoo.graph import ops
from zoo.graph.graph import Graph, Node
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import BuiltSpec
from zoo.graph.values import ZEROS
from zoo.paddle.model import build

# timm's batch norms hold their activation, its dense layers give only the new maps, its patches are tokens already, and
# its ConvNeXt turns the channels last.
UNLIKE_TIMM = {
    "mobilenet|efficientnet|darknet": r"bn\d?$",
    "densenet": r"(norm\d?|denselayer\d)$",
    "convnext": r"\.mlp|^head\.norm",
    "vit": r"^patch_embed$",
}
SMALL = {
    "resnet18d": {"width": 4, "stages": (1, 2)},
    "vgg11": {"width": 2, "hidden": 4},
    "alexnet": {"widths": [4] * 5, "hidden": 4, "input_size": 99},
    "convnext_tiny": {"width": 4, "stages": (1, 2), "dropout": 0.1},
    "vit_tiny_patch16_224": {"width": 6, "depth": 2},
    "densenet121": {"growth": 2, "stages": (2, 2)},
    "yolov3_tiny": {"width": 2},
}


@pytest.fixture(autouse=True)
def tracer_mode_kept():
    """`eval` sets it for the process."""
    yield
    nn.Layer().train()


def small(name, **options):
    return lively(name, "paddle", **{"input_size": 32} | SMALL[name] | options).eval()


def resnet():
    return support.tiny("paddle", depth=14, input_size=8).eval()


def from_graph(graph):
    return build(BuiltSpec(zoo.ModelSpec(graph), "NCHW"), lively_weights(graph)).eval()


def from_nodes(*nodes, outputs=None):
    """Each node is a name, an op and its inputs."""
    nodes = tuple(Node(name, op, tuple(inputs)) for name, op, *inputs in nodes)
    return from_graph(Graph((3, 4, 4), nodes, outputs or (nodes[-1].name,)))


def batch_for(model, layout="NCHW"):
    return paddle.to_tensor(np.ascontiguousarray(relayout(support.noise(zoo.describe(model)), "NCHW", layout)))


def watch(layer):
    """The inputs and the output of each call."""
    calls = []
    layer.register_forward_post_hook(lambda _layer, inputs, output: calls.append((inputs, output)))
    return calls


def assert_same(actual, expected):
    actual, expected = (each if isinstance(each, list) else [each] for each in (actual, expected))
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())


CONV = ops.Conv(filters=3, kernel=(1, 1), stride=(1, 1), padding=(0, 0, 0, 0))
RELU = ops.Activation("relu")


@pytest.mark.parametrize("name", with_exhaustive(stages.MODELS, set(stages.MODELS) - {"darknet53", "mobilenetv2_100"}))
def test_hooks_see_what_timms_see_and_grad_cam_is_torchs(name):
    _, options, cam_layer = stages.MODELS[name]
    options = options | {"input_size": stages.SIZE}
    weights = noise.weights({key: param.shape for key, param in zoo.describe(name, **options).graph.params.items()})
    model = zoo.build(name, "paddle", weights=weights, **options).eval()
    oracle = np.load(support.ROOT / "tests/oracle/stages.npz")
    digests = dict(zip(oracle[f"{name} names"].astype(str), oracle[f"{name} digests"], strict=True))
    unlike = next((layers for family, layers in UNLIKE_TIMM.items() if re.match(family, name)), "^$")
    calls = {key: watch(model.get_sublayer(key)) for key in digests if not re.search(f"{unlike}|global_pool", key)}

    logits = model(paddle.to_tensor(noise.images(stages.SIZE)))
    for key, [([x], y)] in calls.items():
        assert_parity([stages.digest(x.numpy()), stages.digest(y.numpy())], list(digests[key]))

    [(_, features)] = calls[cam_layer]
    score = logits[:, stages.CLASS].sum()
    gradients = paddle.grad(score, features, retain_graph=True)
    features.register_hook(gradients.append)
    score.backward()
    assert len(gradients) == 2
    for gradient in gradients:
        assert_parity(stages.grad_cam(features.numpy(), gradient.numpy()), oracle[f"{name} cam"])


@pytest.mark.parametrize("training", [False, True])
def test_the_gradient_of_an_inner_value_does_not_depend_on_what_else_is_asked_for(training):
    g = zoo.Builder(4)
    x = g.batch_norm("bn", g.layer_norm("map_norm", g.conv("conv", g.input, 8, 1)))
    x = g.apply(ops.GroupNorm(2), x, name="group_norm")
    model = from_graph(g.finish(g.dense("fc", g.layer_norm("norm", g.flatten(x)), 2))).train(training)
    calls = watch(model.conv)
    score = model(batch_for(model)).square().sum()
    [(_, inner)] = calls
    trained = [tensor for tensor in model.parameters() if not tensor.stop_gradient]
    with_weights = paddle.grad(score, [inner, *trained], retain_graph=True)
    assert_parity(paddle.grad(score, inner)[0].numpy(), with_weights[0].numpy())


@pytest.mark.parametrize("features_only", [False, True])
@pytest.mark.parametrize("name", SMALL)
def test_every_sublayer_fires_once_and_gives_the_same_alone(name, features_only, layout):
    model = small(name, features_only=features_only, data_format=layout)
    x = batch_for(model, layout)
    expected = model(x)
    calls = {layer: watch(layer) for layer in model.sublayers()}
    assert_same(model(x), expected)
    assert {len(each) for each in calls.values()} == {1}
    for layer, [(inputs, output)] in {layer: list(each) for layer, each in calls.items()}.items():
        assert_same(layer(*inputs), output)


def test_hooks_replace_the_input_and_the_output_until_they_are_removed():
    model = resnet()
    x = batch_for(model)
    plain = model(x)
    stem = nn.Sequential(model.conv1, model.bn1, model.relu, model.layer1)
    expected = model.fc(model.globalpool(model.layer3(model.layer2[1](model.layer2[0](stem(x) * 2) + 1))))
    hooks = [
        model.layer2.register_forward_pre_hook(lambda _layer, inputs: inputs[0] * 2),
        model.layer2[0].register_forward_post_hook(lambda _layer, _inputs, output: output + 1),
    ]
    assert_same(model(x), expected)
    for hook in hooks:
        hook.remove()
    assert_same(model(x), plain)


def test_a_stage_does_not_keep_its_input_alive():
    model = resnet()
    inputs, alive = [], []
    model.relu.register_forward_post_hook(lambda _layer, _inputs, output: inputs.append(weakref.ref(output)))
    for layer in (model.layer1[0].conv2, model.layer1[1].conv1):
        layer.register_forward_pre_hook(lambda _layer, _inputs: alive.append(inputs[0]() is not None))
    with paddle.no_grad():
        model(batch_for(model))
    assert alive == [True, False]


@pytest.mark.parametrize("name", sorted(set(SMALL) - {"yolov3_tiny"}))
def test_the_children_in_a_row_are_the_model(name):
    model = small(name)
    x = batch_for(model)
    assert_same(nn.Sequential(*model.children())(x), model(x))


def test_numbered_stages_are_sequences():
    stage = resnet().layer2
    assert isinstance(stage, nn.Sequential)
    assert len(stage) == 2
    assert list(stage) == [stage[0], stage[-1]] == [stage["0"], stage[np.int64(1)]]
    assert list(stage[1:]) == [stage[1]]
    with pytest.raises(IndexError, match="layer2 has 2 layers"):
        stage[2]
    with pytest.raises(zoo.ZooError, match=r"layer2\.0 cannot be sliced"):
        stage[0][:2]


def test_vgg_is_indexed_as_paddle_visions():
    model = small("vgg11")
    theirs = paddle.vision.models.vgg.make_layers(paddle.vision.models.vgg.cfgs["A"])
    assert [type(model.features[index]) for index in range(len(model.features))] == list(map(type, theirs))
    assert [type(layer) for layer in model.classifier] == [nn.Linear, nn.ReLU, nn.Dropout] * 2 + [nn.Linear]
    x = batch_for(model)
    assert model.features[:3](x).shape == [2, 2, 16, 16]
    model.classifier[-1] = nn.Linear(4, 3)
    assert model(x).shape == [2, 3]
    model.classifier = nn.Linear(16, 5)
    assert model(x).shape == [2, 5]


def test_where_numbers_are_not_places_an_index_is_the_number_in_the_state_dict():
    model = small("alexnet")
    assert model.features[3].weight is model.state_dict()["features.3.weight"]
    with pytest.raises(IndexError, match=r"features has no layer 1\. It has 0, relu, maxpool, lrn, 3"):
        model.features[1]
    with pytest.raises(zoo.ZooError, match="features cannot be sliced"):
        model.features[:3]


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "layer1", nn.Identity()),
        lambda model: setattr(model, "relu", nn.GELU()),
        lambda model: setattr(model, "conv1", nn.Conv2D(3, 4, 3, stride=2, padding=1, bias_attr=False)),
        lambda model: model.layer1.__setitem__(1, copy.deepcopy(model.layer1[0])),
        lambda model: model.layer1.__delitem__(0),
        lambda model: model.layer1.append(nn.Tanh()),
        lambda model: model.layer1.insert(1, nn.Tanh()),
        lambda model: model.layer1.add_sublayer("squash", nn.Tanh()),
    ],
)
def test_a_changed_model_runs_as_it_now_is_and_ends_the_spec(change):
    model = resnet()
    x = batch_for(model)
    before = model(x)
    change(model)
    layers = [layer for child in model.children() for layer in (child if isinstance(child, nn.Sequential) else [child])]
    assert_same(model(x), nn.Sequential(*layers)(x))
    assert not paddle.allclose(model(x), before)
    with pytest.raises(zoo.ZooError, match="carries no ModelSpec"):
        zoo.get_weights(model)


def test_a_like_stage_or_head_keeps_the_spec():
    model = resnet()
    model.layer2 = resnet().layer2
    model.fc = nn.Linear(16, 10)
    assert_parity(zoo.get_weights(model)["fc.weight"], model.fc.weight.numpy().T)
    assert zoo.describe(nn.SyncBatchNorm.convert_sync_batchnorm(model)) == zoo.describe(resnet())


def test_a_block_that_lost_a_layer_says_so():
    model = resnet()
    x = batch_for(model)
    model.layer2[0].downsample = None
    with pytest.raises(zoo.ZooError, match=r"layer2\.0 has lost its layer downsample.*nn\.Identity"):
        model(x)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_have_their_own_layers(duplicate):
    model = resnet()
    x = batch_for(model)
    twin = duplicate(model)
    calls = watch(twin.layer2)
    assert_same(twin(x), model(x))
    [(inputs, output)] = calls
    assert_same(duplicate(model.layer2)(*inputs), output)
    assert zoo.describe(twin) == zoo.describe(model)


def test_a_stage_can_be_frozen():
    model = resnet().train()
    model.layer2.eval()
    for tensor in model.layer2.parameters():
        tensor.stop_gradient = True
    before = zoo.get_weights(model)
    model(batch_for(model)).square().sum().backward()
    paddle.optimizer.SGD(0.1, model.parameters()).step()
    kept = {name for name, array in zoo.get_weights(model).items() if np.array_equal(array, before[name])}
    assert kept == {name for name in before if name.startswith("layer2.")}


def test_summary_flops_and_print(monkeypatch):
    # `paddle.flops` makes an int of an array of one number, which a recent NumPy refuses, whatever the model.
    monkeypatch.setattr(paddle.Tensor, "__int__", lambda tensor: int(tensor.item()))
    model = resnet()
    spec = zoo.describe(model)
    assert paddle.summary(model, (1, 3, 8, 8))["trainable_params"] == spec.num_params
    macs = sum(spec.graph.macs(name) for name in spec.graph.layers)
    assert macs <= paddle.flops(model, [1, 3, 8, 8]) < 1.2 * macs  # it counts the norms too
    assert "(layer1): Sequential(\n    (0): Stage(\n      (conv1): Conv2D(" in str(model)


@pytest.mark.parametrize("full_graph", [True, pytest.param(False, marks=pytest.mark.exhaustive)])
def test_to_static_keeps_hooks(full_graph):
    model = resnet()
    x = batch_for(model)
    model.layer2[0].register_forward_post_hook(lambda _layer, _inputs, output: output + 1)
    expected = model(x).numpy()
    assert_parity(paddle.jit.to_static(model, full_graph=full_graph)(x).numpy(), expected)


def test_a_stage_or_a_block_is_saved_alone(tmp_path):
    model = resnet()
    x = paddle.to_tensor(noise.uniform("map", (2, 4, 8, 8), -1, 1))
    for layer in (model.layer2, model.layer2[0]):
        paddle.jit.save(layer, str(tmp_path / "m"), [paddle.static.InputSpec([None, 4, None, None])])
        assert_parity(paddle.jit.load(str(tmp_path / "m"))(x).numpy(), layer(x).numpy())


def test_taking_the_weights_notes_once_that_hooks_stay_behind(caplog):
    model = resnet()
    watch(model.layer2)
    zoo.get_weights(model)
    zoo.get_weights(model)
    assert caplog.text.count("the hooks on layer2 fire only when you call this model") == 1


def test_stages_with_several_ends_take_arguments_and_give_a_list():
    model = small("yolov3_tiny")
    x = batch_for(model)
    fine, coarse = model.backbone(x)
    route, first = model.levels[0](coarse)
    assert_same([first, model.levels[1](route, fine)], model(x))
    with pytest.raises(zoo.ZooError, match=r"levels\.1 takes one tensor for each of .*, and got 1"):
        model.levels[1](route)
    model.backbone.register_forward_post_hook(lambda _layer, _inputs, maps: maps[0])
    with pytest.raises(zoo.ZooError, match="backbone must give a list of 2 tensors"):
        model(x)


def test_a_scope_that_does_not_run_in_one_piece_refuses_and_its_stages_work():
    model = from_nodes(
        ("heads.0.conv", CONV, "input"),
        ("trunk", CONV, "input"),
        ("heads.1.conv", CONV, "trunk"),
        outputs=("heads.0.conv", "heads.1.conv"),
    )
    x = batch_for(model)
    assert_same([model.heads[0](x), model.heads[1](model.trunk(x))], model(x))
    assert paddle.summary(model, (1, 3, 4, 4))["total_params"] == zoo.describe(model).num_params
    assert_parity(zoo.load(nn.Sequential(model), "paddle", input_size=4)(x)[1].numpy(), model(x)[1].numpy())
    for method in ("__call__", "append", *(name for name in dir(nn.Layer) if name.startswith("register_forward"))):
        with pytest.raises(zoo.ZooError, match=r"heads only holds layers.*trunk, which is no part of it"):
            getattr(model.heads, method)(x)
    model.heads = nn.Sequential(*model.heads)
    with pytest.raises(zoo.ZooError, match="heads of this model was replaced"):
        model(x)


def test_blocks_of_a_source_that_names_only_tensors_end_after_their_add_and_activation():
    model = from_nodes(
        ("features.0.conv.0", CONV, "input"),
        ("relu_1", RELU, "features.0.conv.0"),
        ("features.0.conv.2", CONV, "relu_1"),
        ("add_1", ops.Add(), "input", "features.0.conv.2"),
        ("relu_2", RELU, "add_1"),
        ("stage.conv", CONV, "relu_2"),
        ("prelu_1", ops.PReLU(), "stage.conv"),
    )
    x = batch_for(model)
    branch = model.features[0].conv
    assert_same(branch(x), branch[2](nn.functional.relu(branch[0](x))))
    assert_same(model.features[0](x), nn.functional.relu(x + branch(x)))
    with pytest.raises(zoo.ZooError, match="does not say whether prelu_1, which follows it, is a part of it"):
        watch(model.stage)


def test_a_table_adds_no_input_and_shared_weights_have_a_call_each():
    nodes = (
        Node("first.conv", CONV, ("input",)),
        Node("second.table", ops.Table(ZEROS, (3, 4, 4), True, True), ("input",)),
        Node("second.conv", CONV, ("first.conv",), shares="first.conv"),
        Node("second.add", ops.Add(), ("second.conv", "second.table")),
    )
    model = from_graph(Graph((3, 4, 4), nodes, ("second.add",)))
    x = batch_for(model)
    expected = model.first(model.first(x)) + model.second.table.weight
    calls = watch(model.second)
    assert_same(model(x), expected)
    assert [len(inputs) for inputs, _ in calls] == [1]


def test_a_stage_that_is_made_for_one_size_refuses_another():
    node = Node("stage.conv", CONV, ("input",))
    model = from_graph(Graph((3, 4, 4), (evolve(node, sized=True),), (node.name,)))
    with pytest.raises(zoo.ZooError, match=r"stage takes images of size \(4, 4\), not \(5, 4\)"):
        model.stage(paddle.zeros([1, 3, 5, 4]))


def test_an_imported_paddle_layer_has_the_stages_of_its_source():
    paddle.seed(0)
    block = paddle.vision.models.resnet.BasicBlock
    source = nn.Sequential(("stem", nn.Conv2D(3, 4, 3)), ("layer1", nn.Sequential(block(4, 4), block(4, 4)))).eval()
    model = zoo.load(source, "paddle", input_size=8).eval()
    x = paddle.to_tensor(noise.uniform("map", (2, 4, 6, 6), -1, 1))
    for name in ("layer1", "layer1.0", "layer1.1"):
        assert_parity(model.get_sublayer(name)(x).numpy(), source.get_sublayer(name)(x).numpy())


def test_the_example_heats_the_place_that_decides(tmp_path, monkeypatch, capsys):
    g = zoo.Builder(32)
    with g.scope("stage"):
        x = g.avg_pool(g.relu(g.conv("conv", g.input, 1, 1)), 4, 4)
    spec = zoo.ModelSpec(g.finish(g.dense("fc", g.global_pool(x), 2, bias=False)), labels=("grey", "green"))
    weights = {"stage.conv.weight": np.float32([-1, 1, 0]).reshape(1, 3, 1, 1), "fc.weight": np.float32([[-1], [1]])}
    zoo.save(build(BuiltSpec(spec, "NCHW"), weights), tmp_path / "m.safetensors")
    photo = Image.new("RGB", (96, 64), "grey")
    photo.paste("lime", (60, 0, 96, 24))
    photo.save(tmp_path / "photo.png")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "argv", ["grad_cam.py", "photo.png", "heat.png", "--model", "m.safetensors", "--layer", "stage"]
    )
    runpy.run_path(str(support.ROOT / "examples/grad_cam.py"))
    assert "green: wrote heat.png" in capsys.readouterr().out
    heat = 2 * np.float32(Image.open("heat.png")) - np.float32(photo)
    assert np.abs(heat[8, 84] - (255, 0, 0)).max() < 16
    assert np.abs(heat[48, 20] - (0, 0, 128)).max() < 32
