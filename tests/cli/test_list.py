import csv
import json

import pytest

import zoo
from scripts import timm_catalog
from tests import support
from zoo.weights import catalog


def listed(cli, *arguments):
    code, out, _ = cli("list", *arguments, "--json")
    assert code == 0
    return json.loads(out)


def test_each_top1_has_its_source_and_each_release_its_data_set():
    for releases in catalog.everything().values():
        for release in releases.values():
            assert (release.top1 is None) == (release.top1_source is None)
            assert release.labels in catalog.DATA_SETS


def test_timms_figures_are_those_of_its_table_at_our_input_size():
    rows = {row["model"]: row for row in csv.DictReader(timm_catalog.RESULTS.read_text().splitlines())}
    cited = [
        (model, release)
        for model, releases in catalog.everything().items()
        for release in releases.values()
        if release.top1_source == timm_catalog.RESULTS_SOURCE
    ]
    assert len(cited) > 30
    for model, release in cited:
        row, spec = rows[release.source.removeprefix("hf:timm/")], zoo.describe(model, **release.cfg)
        assert release.top1 == float(row["top1"]) == pytest.approx(100 - float(row["top1_err"]))
        assert spec.input_size == (int(row["img_size"]),) * 2
        assert release.preprocessing.crop_fraction == float(row["crop_pct"])
        assert release.preprocessing.interpolation == row["interpolation"]
        assert f"{spec.num_params / 1e6:.2f}" == row["param_count"]


def test_a_model_shows_the_top1_of_its_default_tag_and_where_it_was_measured(cli):
    assert cli("list", "resnet50")[1].splitlines()[1].split()[4:] == ["80.382", "ImageNet-1k", "a1_in1k"]
    assert "92.600  CIFAR-10" in cli("list", "resnet_cifar32")[1]
    assert "80.488  ImageNet-1k at 176x176" in cli("list", "wide_resnet101_2")[1]


def test_details_give_each_tag_its_own_figures(cli):
    ours, theirs = listed(cli, "resnet_cifar[34]*", "--details")
    assert (ours["tag"], ours["num_params"]) == ("cifar10", 466_906)
    assert (theirs["tag"], theirs["num_params"], theirs["license"]) == ("akamaster", 464_154, "bsd-2-clause")
    assert (theirs["top1"], theirs["dataset"], theirs["input_size"]) == (92.63, "CIFAR-10", [32, 32])
    _, out, _ = cli("list", "wide_resnet101_2", "--details")
    assert out.splitlines()[1].split()[:4] == ["wide_resnet101_2", "tv2_in1k", "176x176", "126,886,696"]
    assert "bsd-3-clause" in out


def test_non_commercial_terms_are_said_where_they_apply(cli):
    assert "non-commercial" in cli("list", "resnet18", "--details")[2]
    assert "non-commercial" in listed(cli, "resnet18", "--details")[0]["dataset_terms"]
    assert not cli("list", "resnet_cifar20", "--details")[2]


@pytest.mark.parametrize("column", ["top-1", "TOP1", "Top_1"])
def test_top1_is_ranked_within_each_data_set_and_missing_ones_come_last(cli, column):
    ranked = ["resnet50", "resnet34", "resnet18", "resnet_cifar32", "resnet_cifar20", "alexnet", "yolov3"]
    assert [name for name in listed(cli, "--sort", column) if name in ranked] == ranked


@pytest.mark.parametrize("column", ["parameters", "num_params", "gmacs"])
def test_costs_sort_as_numbers_with_hand_written_models_last(cli, column):
    zoo.register("resnet_cifar0", builders={"paddle": object})
    depths = [20, 32, 44, 56, 110, 0]
    assert listed(cli, "resnet_cifar*", "--sort", column) == [f"resnet_cifar{depth}" for depth in depths]


@pytest.mark.parametrize("details", [[], ["--details"]])
def test_every_title_of_a_table_sorts_it(cli, details):
    header, *rows = cli("list", "resnet_cifar[234]*", *details)[1].splitlines()
    for title in header.split():
        code, out, _ = cli("list", "resnet_cifar[234]*", *details, "--sort", title)
        assert (code, sorted(out.splitlines()[1:])) == (0, sorted(rows))


def test_details_sort_by_tag(cli):
    rows = listed(cli, "resnet_cifar*", "--details", "--sort", "top-1")
    assert [row["top1"] for row in rows] == [92.63, 92.6, 91.73]


def test_mistakes_are_explained(cli):
    code, out, error = cli("list", "--sort", "speed")
    assert (code, out) == (2, "")
    assert "--sort 'speed' is not a column. Choose from model, tag" in error
    code, out, error = cli("list", "dan", "--details", "--json")
    assert (code, json.loads(out)) == (0, [])
    assert "no model with weights matches 'dan'" in error


def test_listing_loads_no_framework():
    support.python(
        "-c",
        "import sys; from zoo.cli.list import command\n"
        "command(['resnet18', '--details', '--sort', 'gmacs'], standalone_mode=False)\n"
        "assert not {'tensorflow', 'keras', 'paddle', 'onnx'} & sys.modules.keys()",
    )
