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
        lambda: zoo.save(model, tmp_path / "m.safetensors"),
    ):
        with pytest.raises(zoo.ZooError, match="hand-written"):
            call()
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
