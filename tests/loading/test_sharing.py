import json
import os
import re
import subprocess
from functools import partial

import huggingface_hub
import numpy as np
import pytest
from attrs import evolve
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from PIL import Image
from safetensors.numpy import save_file

import zoo
from tests.support import TINY, assert_same_weights, lively, noise, outputs, tiny
from tests.weights.server import serve
from zoo.graph.task_records import Regression
from zoo.loading import model_card
from zoo.loading.reference import Hub, Published
from zoo.weights import download

TIMM_CONFIG = {"architecture": "resnet18", "num_classes": 2, "label_names": ["a", "b"]}


@pytest.fixture(scope="module")
def model():
    return tiny("paddle", num_classes=3)


@pytest.fixture
def folder(model, tmp_path):
    zoo.save(model, f"{tmp_path}/my mödel/", labels=["blue", "green", "red"])
    return tmp_path / "my mödel"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def card_of(folder):
    return ModelCard.load(folder / "README.md")


def imported():
    import keras

    layers = [keras.Input((8, 8, 3)), keras.layers.Conv2D(2, 3), keras.layers.Flatten()]
    return keras.Sequential([*layers, keras.layers.Dense(3, activation="softmax")])


KINDS = {
    "classifier": (lambda: tiny("paddle"), {}, "image-classification"),
    "regressor": (lambda: tiny("paddle", num_classes=2), {"task": "regression"}, None),
    "detector": (lambda: lively("yolov3_tiny", "paddle", width=2, input_size=32), {}, "object-detection"),
    "features": (lambda: tiny("paddle", features_only=True), {}, None),
    "imported": (imported, {}, "image-classification"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_opens_with_the_same_numbers_here_and_from_the_hub(kind, tmp_path, monkeypatch):
    make, stated, pipeline = KINDS[kind]
    original, folder = make(), tmp_path / "repository"
    zoo.save(original, tmp_path / "alone.safetensors", **stated)
    zoo.save(original, f"{folder}/", **stated)
    assert sorted(contents(folder)) == ["README.md", "model.safetensors"]
    data = card_of(folder).data
    assert (data.library_name, data.pipeline_tag, data.license, data.base_model) == ("twinzoo", pipeline, None, None)

    expected = zoo.load(tmp_path / "alone.safetensors", "paddle")
    with serve((folder / "model.safetensors").read_bytes()) as (address, _):
        local = partial(huggingface_hub.hf_hub_download, endpoint=address, cache_dir=tmp_path / "hub")
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", local)
        opened = [zoo.load(folder, "paddle"), zoo.load("hf:owner/repo", "paddle")]
    batch = noise(zoo.describe(expected))
    for each in opened:
        assert zoo.describe(each) == zoo.describe(expected)
        np.testing.assert_equal(outputs(each, batch), outputs(expected, batch))
    assert isinstance(zoo.describe(folder).task, Regression) == (kind == "regressor")


@pytest.mark.parametrize("options", [{}, {"features_only": True}])
def test_the_code_of_the_card_runs(options, tmp_path, monkeypatch):
    zoo.save(tiny("paddle", **options), tmp_path)
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (20, 10)).save("photo.jpg")
    names = {}
    exec(re.search(r"```python\n(.*?)```", card_of(tmp_path).text, re.S)[1], names)
    assert_same_weights(zoo.get_weights(names["model"]), zoo.get_weights(names["layer"]))
    assert names["outputs"] if options else names["result"].predictions


def test_a_folder_stands_wherever_a_model_or_weights_do(model, folder, colours, tmp_path, cli):
    built = zoo.build("resnet_cifar20", "paddle", weights=folder, **TINY | {"num_classes": 3})
    assert_same_weights(zoo.get_weights(built), zoo.get_weights(model))
    answers = [
        cli("predict", source, colours / "red/0.png", "--backend", "paddle", "--json")
        for source in (folder, folder / "model.safetensors")
    ]
    assert answers[0][:2] == answers[1][:2] and "green" in answers[0][1]
    runs = [
        zoo.train(source, data=colours, out=tmp_path / name, backend="paddle", max_steps=1, batch_size=4)
        for name, source in (("a", folder), ("b", folder / "model.safetensors"))
    ]
    assert_same_weights(*(zoo.get_weights(zoo.load(run.last, "paddle")) for run in runs))


def test_convert_writes_a_folder_and_says_what_it_knows(tmp_path, cli):
    assert cli("convert", "resnet_cifar32", f"{tmp_path}/new/", "--dry-run")[0] == 0
    assert not list(tmp_path.iterdir())
    assert cli("convert", "resnet_cifar32", f"{tmp_path}/new/", "--dtype", "float16")[0] == 0
    card = card_of(tmp_path / "new")
    for fact in ("`resnet_cifar32.cifar10`", "CIFAR-10: 92.6%", "float16", "466,906", "3: cat", "0.485, 0.456, 0.406"):
        assert fact in card.text
    assert card.data.license is None  # "as twinzoo" is none of the hub's
    assert zoo.describe(tmp_path / "new") == zoo.describe("resnet_cifar32.cifar10")


def test_licence_and_base_model_are_stated_only_where_the_source_tells_them():
    def card(source, **options):
        return ModelCard(model_card.render(zoo.describe("resnet18.a1_in1k", **options), {}, source).decode())

    published = card(Published("resnet18", "a1_in1k"))
    assert (published.data.license, published.data.base_model) == ("apache-2.0", "timm/resnet18.a1_in1k")
    assert "71.504%" in published.text and "non-commercial" in published.text
    adapted = card(Published("resnet18", "a1_in1k"), num_classes=2)
    assert "Adapted from" in adapted.text and "top-1" not in adapted.text
    from_hub = card(Hub("hf:me/mine/w.pth@v1"))
    assert (from_hub.data.license, from_hub.data.base_model) == (None, "me/mine")


@pytest.mark.parametrize("count", [0, 30], ids=["few", "folded"])
def test_labels_and_names_stay_text(count):
    labels = [
        "<script>x</script>",
        "```",
        "a\n---\nlicense: mit",
        "{{ 7 * 7 }}",
        "[a](b) *c*",
        "</details>",
        "\udcff猫",
    ]
    labels += map(str, range(count))
    spec = evolve(zoo.describe("resnet_cifar20", num_classes=len(labels)), labels=tuple(labels), name="`<b>\n# a: b")
    card = ModelCard(model_card.render(spec, {}, Hub("hf:me/mine/<i>`")).decode())
    assert card.data.license is None
    page = MarkdownIt().render(card.text)
    assert not re.search("<(script|b|i|em|a)[ >]", page)
    assert page.count("</details>") == page.count("<details>")
    assert r"<h1><code>`&lt;b&gt;\n# a: b</code></h1>" in page
    shown = [token.content for token in MarkdownIt().parse(card.text) if token.info == "text"]
    escaped = [label.replace("\n", r"\n").replace("\udcff", r"\udcff") for label in labels]
    assert shown == ["".join(f"{index}: {label}\n" for index, label in enumerate(escaped))]


def test_a_name_without_a_slash_is_still_a_file(model, tmp_path):
    zoo.save(model, tmp_path / "plain")
    before = (tmp_path / "plain").read_bytes()
    with pytest.raises(zoo.ZooError, match="plain exists, and is not a folder"):
        zoo.save(model, f"{tmp_path}/plain/")
    assert (tmp_path / "plain").read_bytes() == before
    with pytest.raises(zoo.ZooError, match="or in / for a folder"):
        zoo.convert(model, tmp_path / "other")


def test_a_missing_folder_is_not_taken_for_a_misspelt_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(zoo.ZooError, match="cannot read mine"):
        zoo.describe("mine/")


@pytest.mark.parametrize("autocrlf", ["false", "true"])
def test_saving_again_in_a_clone_changes_only_our_files(model, folder, tmp_path, autocrlf, caplog):
    def git(*arguments):
        settings = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", f"core.autocrlf={autocrlf}"]
        return subprocess.check_output(["git", *settings, *map(str, arguments)], text=True)

    (folder / "notes.txt").write_text("mine\n")
    git("init", "-q", folder)
    git("-C", folder, "add", ".")
    git("-C", folder, "commit", "-qm", "first")
    git("clone", "-q", folder, clone := tmp_path / "clone")
    zoo.save(model, clone, labels=["one", "two", "three"])
    assert git("-C", clone, "status", "--porcelain").split() == ["M", "README.md", "M", "model.safetensors"]
    assert "2: three" in card_of(clone).text and zoo.describe(clone).labels[2] == "three"
    assert not caplog.text


@pytest.mark.parametrize(
    "edit",
    [
        lambda card: card + b"Thanks.\n",
        lambda card: card.replace(b"tags:", b"license: mit\ntags:"),
        lambda _: b"\xff mine",
    ],
    ids=["added to", "front matter", "own"],
)
def test_an_edited_card_stays(model, folder, edit, caplog):
    card = folder / "README.md"
    card.write_bytes(edited := edit(card.read_bytes()))
    zoo.save(model, folder, labels=["one", "two", "three"])
    assert card.read_bytes() == edited and zoo.describe(folder).labels[0] == "one"
    assert "README.md is your own or was edited" in caplog.text


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", "model.safetensors.index.json"])
def test_another_librarys_weights_are_neither_replaced_nor_hidden(model, tmp_path, name):
    save_file({"kernel": np.ones(2)}, tmp_path / name)
    before = contents(tmp_path)
    for write in (zoo.save, zoo.convert):
        with pytest.raises(zoo.ZooError, match=f"{name} is another library's"):
            write(model, tmp_path)
    assert contents(tmp_path) == before


def test_a_clone_without_its_large_files_takes_a_model(model, folder):
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    zoo.save(model, folder)
    assert zoo.describe(folder) == zoo.describe(model)


@pytest.mark.parametrize("config", [TIMM_CONFIG, {"model_type": "resnet", "architectures": ["ResNetModel"]}])
def test_a_config_beside_our_file_has_no_say(folder, config, monkeypatch):
    expected = zoo.describe(folder)
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(download, "fetch", lambda source, cached_only: folder / source.rpartition("/")[2])
    assert zoo.describe(folder) == zoo.describe("hf:me/mine") == expected


def test_a_failed_save_leaves_all_as_it_was(model, folder, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = contents(folder)
    monkeypatch.setattr(os, "fsync", full)
    for target in (folder, f"{folder}/new/"):
        with pytest.raises(zoo.ZooError, match="No space left"):
            zoo.save(model, target)
    assert contents(folder) == before
