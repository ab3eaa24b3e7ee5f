import pytest

import zoo


def test_a_variant_keeps_its_bases_row():
    zoo.register("resnet26", "resnet50", stages=[2, 2, 2, 2])
    assert zoo.describe("resnet26").num_params == 15_995_176  # timm's resnet26
    assert zoo.describe("resnet26").name in zoo.list_models("resnet2*")
    assert zoo.describe("resnet50").num_params == 25_557_032


def test_a_function_gets_its_defaults_and_the_common_options():
    def family(width, num_classes=2):
        g = zoo.Builder(8)
        return zoo.ModelSpec(g.finish(g.dense("fc", g.flatten(g.conv("conv", g.input, width, 1)), num_classes)))

    zoo.register("mine", family, width=4)
    assert zoo.describe("mine").num_params == 3 * 4 + (4 * 64 + 1) * 2
    assert zoo.describe("mine", width=1, num_classes=3, input_size=2, in_channels=1).num_params == 1 + (4 + 1) * 3
    with pytest.raises(zoo.ZooError, match="Did you mean 'width'"):
        zoo.describe("mine", widht=1)


def test_a_hand_written_model_builds_and_says_that_it_has_no_graph(tmp_path, cli):
    import paddle

    zoo.register("legacy", builders={"paddle": lambda num_classes=4: paddle.nn.Linear(2, num_classes)})
    model = zoo.build("legacy", num_classes=3)
    assert list(model.weight.shape) == [2, 3]
    assert "hand-written" in cli("list", "legacy")[1]
    for call in (
        lambda: zoo.describe("legacy"),
        lambda: zoo.verify("legacy"),
        lambda: zoo.build("legacy", "tf"),
        lambda: zoo.build("legacy", "paddle", pretrained=True),
    ):
        with pytest.raises(zoo.ZooError, match="hand-written"):
            call()
    with pytest.raises(zoo.ZooError, match="the Paddle layer Linear"):  # it is imported, as any layer of a user's
        zoo.save(model, tmp_path / "m.safetensors")
    with pytest.raises(zoo.ZooError, match="unknown option 'in_channels'"):
        zoo.build("legacy", in_channels=1)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("resnet50", "resnet18"), {}, "registered already"),
        (("a.b", "resnet18"), {}, "A dot starts a tag"),
        (("new",), {}, "give one of"),
        (("new", "resnet18"), {"stage": [1]}, "Did you mean 'stages'"),
        (("new", lambda: 1), {}, "Return a zoo.ModelSpec"),
        (("new", lambda width: 1), {}, "missing a required argument: 'width'"),
        (("new",), {"builders": {"torch": dict}}, "unknown backend 'torch'"),
    ],
)
def test_a_bad_registration_is_refused(arguments, options, message):
    before = zoo.list_models()
    with pytest.raises(zoo.ZooError, match=message):
        zoo.register(*arguments, **options)
    assert zoo.list_models() == before


def test_an_alias_stands_for_its_model():
    assert zoo.describe("mobilenetv2_100.ra_in1k") == zoo.describe("mobilenet_v2.ra_in1k")
    assert zoo.list_models("mobilenetv3*") == ["mobilenet_v3_large", "mobilenet_v3_small"]
    with pytest.raises(zoo.ZooError, match="registered already"):
        zoo.register("resnet50_vd", "resnet18")


def test_a_yaml_file_stands_for_a_name(tmp_path, cli, colours):
    (file := tmp_path / "mine.yaml").write_text("family: resnet\nblock: bottleneck\nstages: [2, 2, 2, 2]\n")
    assert zoo.describe(file).num_params == 15_995_176  # timm's resnet26
    file.write_text("version: 1\nfamily: resnet_cifar20\ndepth: 8\nwidth: 4\nnum_classes: 3\n")
    assert zoo.describe(zoo.build(file, "paddle", width=2)).graph.shapes["conv1"] == (2, 32, 32)
    run, paddle = tmp_path / "run", "--backend=paddle"
    for command in (
        ["show", file],
        ["verify", file],
        ["bench", file, paddle, "--forward-only", "--num-batches=1"],
        ["train", file, "--data", colours, "--out", run, paddle, "--set=max_steps=1"],
        ["convert", run / "last.safetensors", tmp_path / "m.npz", "--model", file],
    ):
        assert cli(*command)[0] == 0, command
    (tmp_path / "detector.yml").write_text("family: yolov3\nbackbone: run/last.safetensors\nwidth: 8\n")
    found, trained = (zoo.get_weights(call(path, "paddle")) for call, path in [
        (zoo.build, tmp_path / "detector.yml"), (zoo.load, run / "last.safetensors"),
    ])  # fmt: skip
    assert (found["backbone.conv1.weight"] == trained["conv1.weight"]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "mine.yaml: expected a mapping"),
        ("stages: [1]", "describes no model"),
        ("{modle: resnet18, width: 8}", "no `family`, and no model takes 'modle'. Give"),
        ("{family: yolov3, backbone: {nmae: resnet18}}", r"backbone has no `name` among its keys \(nmae\)"),
        ("family: resnt", "Did you mean 'resnet'"),
        ("family: resnet", "mine.yaml: block: this field is required"),
        ("{family: vit_tiny_patch16_224, head: 2}", "Did you mean 'heads'"),
        ("{family: resnet18, version: 2}", "version 2.*Upgrade"),
        ("{family: yolov3, backbone: mine.yaml}", "cannot be one"),
    ],
)
def test_a_bad_yaml_model_is_explained(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(zoo.ZooError, match=message):
        zoo.describe(tmp_path / "mine.yaml")


def test_a_yaml_models_own_fields_beat_those_of_its_weights(tmp_path):
    (file := tmp_path / "a.yaml").write_text(
        "{family: resnet_cifar32, input_size: 48, num_classes: 3, resize: stretch}"
    )
    for how in ({"pretrained": True}, {"weights": "cifar10"}, {"weights": "resnet_cifar32.cifar10"}):
        spec = zoo.describe(zoo.build(file, "paddle", **how))
        assert (spec.input_size, spec.num_classes, spec.preprocessing.resize) == ((48, 48), 3, "stretch")


def test_a_yaml_model_is_held_to_the_fields_that_a_naming_implies(tmp_path):
    (tmp_path / "a.yaml").write_text("{family: darknet, stages: [1], width: 2}")
    model = zoo.build(tmp_path / "a.yaml", "paddle")
    with pytest.raises(zoo.ZooError, match=r"needs slope=0\.01"):
        zoo.load_weights(model, zoo.get_weights(model) | {"stages.0.conv_down.bn.num_batches_tracked": 0.0})


def test_a_variant_of_timms_is_not_listed_and_its_name_can_be_registered():
    assert zoo.list_models("tf_*") == []
    zoo.register("tf_efficientnet_b0", "resnet18")
    assert zoo.list_models("tf_*") == ["tf_efficientnet_b0"]
    assert zoo.describe("tf_efficientnet_b0").num_params == 11_689_512


def test_a_recipe_names_the_key_that_was_meant_for_its_model(tmp_path, colours):
    (tmp_path / "recipe.yaml").write_text("modle: resnet18")
    with pytest.raises(zoo.ZooError, match=r"has no model\. Correct its key 'modle'"):
        zoo.train(tmp_path / "recipe.yaml", data=colours, out=tmp_path / "run", backend="paddle")
