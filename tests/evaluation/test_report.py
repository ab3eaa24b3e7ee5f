"""The report's page, as an HTML parser reads it."""

import base64
import io
import json
import os
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

import zoo
from tests.support import ROOT
from zoo.backends import lookup as backends
from zoo.base.errors import ZooError
from zoo.evaluation.report import report
from zoo.evaluation.report.confusion import confusion_section
from zoo.evaluation.report.page import render
from zoo.evaluation.report.worst import Worst
from zoo.evaluation.result import Evaluation
from zoo.graph.task_records import Regression
from zoo.tasks.detection.average_precision import match_boxes

CASES = ROOT / "tests/cases"
HOSTILE = ["<script>", '"><img src=x onerror=alert(1)>', "猫 & {{ 7 }}"]  # for red, green and blue


def colour_model(labels, **fields):
    """Its outputs are ten times the picture's mean red, green and blue, from 0 to 1."""
    g = zoo.Builder(8)
    graph = g.finish(g.dense("fc", g.global_pool(g.conv("conv", g.input, 3, 1)), 3, bias=False))
    preprocessing = zoo.Preprocessing("stretch", mean=(0.0,), std=(1.0,))
    zoo.register("colour", lambda: zoo.ModelSpec(graph, preprocessing=preprocessing, labels=tuple(labels), **fields))
    model = zoo.build("colour", "paddle")
    identity = np.eye(3, dtype=np.float32)
    zoo.load_weights(model, {"conv.weight": identity[..., None, None], "fc.weight": 10 * identity})
    return model


def paint(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (20, 10), colour).save(path, "PNG")


def read(folder):
    assert os.listdir(folder) == ["index.html"]
    return BeautifulSoup((folder / "index.html").read_text("utf-8"), "html.parser")


def section(page, title):
    return page.find("h2", string=title).parent


def table_rows(table):
    return [[cell.text for cell in row.find_all(["th", "td"])] for row in table.find_all("tr")]


def cards(page):
    """The file and the facts of each."""
    return [
        (card.select_one(".file").text, {title.text: title.find_next("dd").text for title in card.find_all("dt")})
        for card in page.select(".cards figure")
    ]


@pytest.fixture
def pure(tmp_path):
    for name, colour in zip(HOSTILE, ["red", "lime", "blue"], strict=True):
        for number in range(2):
            paint(tmp_path / "data" / name / f"{number}.png", colour)
    return tmp_path / "data"


def test_a_classifiers_page_has_its_scores_confusion_and_mistakes_with_names_as_text(pure, tmp_path):
    red, green, blue = HOSTILE
    paint(pure / red / "unsure.png", (100, 120, 0))
    paint(pure / red / "<b>'sure.png", (0, 0, 255))
    (pure / blue / "<i>.png").write_bytes(b"no picture")
    zoo.evaluate(colour_model(HOSTILE), pure, report=tmp_path / "report")
    page = read(tmp_path / "report")

    assert page.select_one(".overall dd").text == "75.00%"
    assert "<i>.png" in page.select_one(".warning li").text
    titles, worst, *_ = table_rows(section(page, "Scores by class").table)
    row = dict(zip(titles, worst, strict=True))
    assert [row[title] for title in ("Class", "Pictures", "Missed", "False")] == [red, "4", "2", "0"]
    assert [row[title] for title in ("Precision", "Recall", "F1")] == ["100.00%", "50.00%", "66.67%"]
    header, *rows = table_rows(page.select_one(".matrix"))
    assert header[1:] == HOSTILE
    assert rows == [[red, "2", "1", "1"], [green, "", "2", ""], [blue, "", "", "2"]]
    assert page.select_one(".matrix .wrong")["title"] == f"{red} → {green}: 1 of 4"
    assert table_rows(page.select_one(".pairs"))[1:] == [[red, green, "1", "25.0%"], [red, blue, "1", "25.0%"]]
    assert cards(page) == [
        (f"data/{red}/<b>'sure.png", {"Truth": f"{red} (0.0%)", "Answer": f"{blue} (100.0%)", "Grad-CAM": blue}),
        (f"data/{red}/unsure.png", {"Truth": f"{red} (31.1%)", "Answer": f"{green} (68.2%)", "Grad-CAM": green}),
    ]
    assert not page.select("script, link, [onerror]")
    sources = [image["src"].removeprefix("data:image/jpeg;base64,") for image in page.find_all("img")]
    first, *others = (Image.open(io.BytesIO(base64.b64decode(source, validate=True))) for source in sources)
    assert len(others) == 3
    np.testing.assert_allclose(first.getpixel((0, 0)), (0, 0, 255), atol=3)


def test_a_perfect_model_is_told_so_and_only_a_report_is_replaced(pure, tmp_path):
    model = colour_model(HOSTILE)
    for _ in range(2):
        zoo.evaluate(model, pure, report=tmp_path / "report")
    assert "made no mistakes" in section(read(tmp_path / "report"), "Worst mistakes").text

    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(ZooError, match=r"index\.html exists, and is not a report"):
        zoo.evaluate(model, pure, report=tmp_path)
    with pytest.raises(ZooError, match=r"index\.html is not a folder"):
        zoo.evaluate(model, pure, report=tmp_path / "index.html/report")
    assert (tmp_path / "index.html").read_text() == "my site"


def test_a_class_without_pictures_comes_last_with_a_word_on_the_macro_scores(tmp_path):
    paint(tmp_path / "data/red/right.png", "red")
    paint(tmp_path / "data/red/wrong.png", "blue")
    paint(tmp_path / "data/green/right.png", "lime")
    zoo.evaluate(colour_model(["red", "green", "blue"]), tmp_path / "data", report=tmp_path / "report")
    scores = section(read(tmp_path / "report"), "Scores by class")
    assert [row[0] for row in table_rows(scores.table)[1:]] == ["red", "green", "blue"]
    assert "count 0 for 1 of these 3" in scores.select_one(".warning").text


def test_without_a_framework_the_page_says_why_it_has_no_grad_cam(pure, tmp_path, monkeypatch):
    paint(pure / HOSTILE[0] / "wrong.png", "blue")
    zoo.save(colour_model(HOSTILE), tmp_path / "model.safetensors")
    monkeypatch.setattr(backends, "installed", list)
    zoo.evaluate(tmp_path / "model.safetensors", pure, engine="openvino", report=tmp_path / "report")
    page = read(tmp_path / "report")
    assert "There is no Grad-CAM: neither TensorFlow nor Paddle is installed" in page.text
    assert len(page.find_all("img")) == 1


def test_one_sigmoid_is_explained_for_either_answer(tmp_path):
    g = zoo.Builder(8)
    logit = g.dense("fc", g.global_pool(g.conv("conv", g.input, 1, 1)), 1, bias=False)
    spec = zoo.ModelSpec(g.finish(g.activation(logit, "sigmoid")), labels=("blue", "red"))
    zoo.register("redness", lambda: spec)
    model = zoo.build("redness", "paddle")
    zoo.load_weights(model, {"conv.weight": np.float32([1, 0, -1]).reshape(1, 3, 1, 1), "fc.weight": np.float32([[1]])})
    paint(tmp_path / "data/blue/a.png", "red")
    paint(tmp_path / "data/red/b.png", "blue")
    zoo.evaluate(model, tmp_path / "data", report=tmp_path / "report")
    explained = {name: facts["Grad-CAM"] for name, facts in cards(read(tmp_path / "report"))}
    assert explained == {"data/blue/a.png": "red", "data/red/b.png": "blue"}


def test_a_regressors_page_has_the_largest_errors_of_its_first_split(tmp_path):
    for split in ("train", "val"):
        paint(tmp_path / f"data/{split}/near.png", "red")
        paint(tmp_path / f"data/{split}/far.png", "blue")
        rows = f"file,r,g,b\n{split}/near.png,9.5,0,0\n{split}/far.png,0,0.5,12.5\n"
        (tmp_path / f"data/{split}.csv").write_text(rows)
    zoo.evaluate(colour_model("rgb", task=Regression()), tmp_path / "data", report=tmp_path / "report")
    page = read(tmp_path / "report")
    assert [(name, facts["Output"], facts["Truth"], facts["Answer"]) for name, facts in cards(page)] == [
        ("val/far.png", "b", "12.5", "10 (-2.5)"),
        ("val/near.png", "r", "9.5", "10 (+0.5)"),
    ]
    titles, worst, *_ = table_rows(section(page, "Scores by output").table)
    assert (worst[0], worst[titles.index("Mean absolute error")]) == ("b", "1.25")


def test_a_task_without_sections_of_its_own_gets_its_scores(pure, tmp_path, monkeypatch):
    monkeypatch.delitem(report._FINDINGS, "classification")
    zoo.evaluate(colour_model(HOSTILE), pure, report=tmp_path / "report")
    page = read(tmp_path / "report")
    assert [title.text for title in page.find_all("h2")] == ["Scores by class"]
    assert [row[:2] for row in table_rows(page.table)[1:]] == [[name, "100.00%"] for name in HOSTILE]


def test_crowd_and_difficult_boxes_are_neither_missed_nor_make_a_box_false():
    found, missed, difficult, crowd = [0, 0, 2, 2, 0, 0], [0, 5, 2, 7, 0, 0], [3, 3, 4, 4, 0, 1], [5, 5, 9, 9, 0, 2]
    best, twin, other_class = [0, 0, 2, 2, 0, 0.9], [0, 0, 2, 1.9, 0, 0.8], [0, 5, 2, 7, 1, 0.7]
    on_difficult, in_crowd = [3, 3, 4, 4, 0, 0.6], [6, 6, 7, 7, 0, 0.5]
    predicted = np.array([twin, best, other_class, on_difficult, in_crowd])
    matches = match_boxes(np.array([found, missed, difficult, crowd], float), predicted)
    assert (matches.found.tolist(), matches.false.tolist()) == ([best], [twin, other_class])
    assert (matches.missed.tolist(), matches.ignored.tolist()) == ([missed], [difficult, crowd])


def test_a_detectors_page_has_its_curves_and_its_missed_and_false_boxes(tmp_path):
    """The model gives one box for any picture. It is true in the first, and the second has two others."""
    paint(tmp_path / "data/right.png", "grey")
    paint(tmp_path / "data/wrong.png", "grey")
    model = zoo.load(CASES / "box.safetensors", "paddle")
    (answer,) = zoo.Predictor(model).predict(tmp_path / "data/right.png")[0].predictions
    labels = list(zoo.describe(model).labels)
    labels[answer.index] = "</text><script>"
    x1, y1, x2, y2 = answer.box
    true = [(1, [x1, y1, x2 - x1, y2 - y1], 0), (2, [0, 0, 2, 1], 0), (2, [18, 9, 2, 1], 1)]
    coco = {
        "images": [
            {"id": id, "file_name": name, "width": 20, "height": 10}
            for id, name in [(1, "right.png"), (2, "wrong.png")]
        ],
        "categories": [{"id": 1, "name": "</text><script>"}],
        "annotations": [
            {"id": id, "image_id": image, "category_id": 1, "bbox": box, "iscrowd": is_crowd}
            for id, (image, box, is_crowd) in enumerate(true, 1)
        ],
    }
    (tmp_path / "data/annotations.json").write_text(json.dumps(coco))
    zoo.evaluate(model, tmp_path / "data", labels=labels, report=tmp_path / "report")
    page = read(tmp_path / "report")

    assert not page.find("script")
    assert table_rows(section(page, "Scores by class").table)[1][-3:] == ["2", "1", "1"]
    assert page.find("polyline")["points"] == "0,0 50,0 51,100 100,100"  # a precision of 1, up to a recall of 0.5
    assert cards(page) == [("data/wrong.png", {"1 missed": "</text><script>", "1 false": "</text><script>"})]
    missed = page.select_one(".boxes .missed rect")
    assert [float(missed[name]) for name in ("x", "y", "width", "height")] == [0, 0, 64, 32]  # at 640 by 320
    assert page.select_one(".boxes .missed-tag").text == "? </text><script>"
    assert len(page.select(".boxes .ignored")) == 1


@pytest.mark.parametrize(("num_classes", "sides"), [(20, [20]), (100, [20, 100]), (1000, [20, 120])])
def test_a_matrix_of_many_classes_starts_with_the_most_confused_and_loses_no_picture(num_classes, sides):
    pairs = Counter({(index, index): 40 for index in range(num_classes)})
    pairs.update({(index, (7 * index + 1) % num_classes): 10 for index in range(num_classes)})
    pairs.update({(17, 4): 30, (17, 17): -30})
    names = [f"class {index}" for index in range(num_classes)]
    facts = dict.fromkeys(["model", "data", "split", "metric", "precision", "engine"], "")
    text = render(Evaluation(**facts, count=1, overall={}, itemized={}), [confusion_section(pairs, names)])
    page = BeautifulSoup(text, "html.parser")
    matrices = [table_rows(matrix)[1:] for matrix in page.select(".matrix")]
    assert list(map(len, matrices)) == sides
    assert {sum(int(cell or 0) for cell in row[1:]) for matrix in matrices for row in matrix} == {50}
    assert table_rows(page.select_one(".pairs"))[1] == ["class 17", "class 4", "30", "60.0%"]
    assert {"class 17", "class 4"} <= {row[0] for row in matrices[0]}
    assert len(text) < 300_000


def test_only_the_worst_few_are_held():
    worst = Worst(3)
    tracemalloc.start()
    try:
        for number in range(5000):
            worst.add(number % 1000, (number, np.zeros(1000)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert ([number for number, _ in worst.items()], worst.count) == ([999, 1999, 2999], 5000)
    assert peak < 100 * 8000
