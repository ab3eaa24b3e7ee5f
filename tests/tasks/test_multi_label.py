"""Multi-label classification, from a table to scores, answers and files."""

import csv
import importlib
import itertools

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from safetensors.numpy import load_file
from sklearn import metrics

import zoo
from tests import support
from zoo.data.dataset import Dataset, ListedExamples
from zoo.graph.task_records import BinaryClassification, MultiLabel, Regression
from zoo.tasks import lookup as tasks
from zoo.tasks.multi_label import MultiLabelSettings, MultiLabelTask
from zoo.tasks.results import Selection
from zoo.training.defaults import complete_recipe

LABELS = ("red", "lime green", "<script>")  # a picture has each whose channel is bright
MARKS = np.array(list(itertools.product((0, 1), repeat=3)) * 4)


def colour_spec(width=3, activation=None, **fields):
    g = zoo.Builder(8)
    outputs = g.dense("fc", g.global_pool(g.conv("conv", g.input, 3, 1)), width)
    graph = g.finish(g.activation(outputs, activation) if activation else outputs)
    return zoo.ModelSpec(graph, preprocessing=zoo.Preprocessing("stretch", mean=(0.5,), std=(0.25,)), **fields)


def save_model(path, *arguments, **fields):
    zoo.register(path.stem, lambda: colour_spec(*arguments, **fields))
    zoo.save(zoo.build(path.stem, "paddle"), path)
    return path


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("labels"), np.random.default_rng(0)
    rows = [",".join(["path", *LABELS])]
    for number, marks in enumerate(MARKS):
        Image.fromarray(np.uint8(rng.integers(0, 80, (40, 60, 3)) + 160 * marks)).save(folder / f"{number:02}.png")
        rows.append(",".join([f"{number:02}.png", *map(str, marks)]))
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


@pytest.fixture
def fields(table, tmp_path):
    start = save_model(tmp_path / "start.safetensors", 5)
    return {"model": str(start), "data": str(table), "val_fraction": 0, "batch_size": 8, "mode": "eager"}


@pytest.mark.parametrize("threshold", [None, 0.8])
def test_the_scores_equal_scikit_learns(threshold):
    """With tied scores, a label that no picture has, and one that is never given."""
    rng = np.random.default_rng(0)
    truth = rng.random((200, 6)) < [0.5, 0.2, 0.05, 0, 0.3, 1]
    logits = np.float32(np.round(rng.normal(size=truth.shape) + 2 * truth - [1, 1, 1, 1, 9, 1], 1))
    names = tuple("abcdef")
    task = MultiLabelTask(colour_spec(6, task=MultiLabel()))
    scorer = task.scorer(Dataset("", ListedExamples([], []), names), Selection(score_threshold=threshold))
    for part in np.array_split(np.arange(200), 7):
        scorer.add([logits[part]], [], list(np.float32(truth[part])))
    scores = scorer.result()

    probabilities = 1 / (1 + np.exp(-np.float64(logits)))
    given = probabilities >= (threshold or 0.5)
    with pytest.warns(UserWarning, match="No positive class"):
        precisions = metrics.average_precision_score(truth, probabilities, average=None)
    expected = {"map": precisions.mean(), "micro_f1": metrics.f1_score(truth, given, average="micro")}
    by_label = metrics.precision_recall_fscore_support(truth, given, zero_division=0)
    for score, values in zip(("precision", "recall", "f1"), by_label, strict=False):
        expected[f"macro_{score}"] = values.mean()
        assert list(scores.itemized[f"per_class_{score}"].values()) == pytest.approx(values, abs=1e-12)
    assert scores.overall == pytest.approx(expected, abs=1e-12)
    assert scores.itemized["per_class"] == pytest.approx({name: precisions[names.index(name)] for name in "abcef"})


def test_the_loss_is_paddles_with_weighted_positives(backend):
    import paddle

    rng = np.random.default_rng(0)
    logits, targets = np.float32(rng.normal(0, 20, (8, 3))), np.float32(rng.random((8, 3)) < 0.4)
    expected = paddle.nn.functional.binary_cross_entropy_with_logits(
        paddle.to_tensor(logits), paddle.to_tensor(targets * 0.8 + 0.1), pos_weight=paddle.to_tensor([1, 5, 0.5])
    )
    loss = MultiLabelTask(colour_spec(task=MultiLabel())).loss(MultiLabelSettings(0.2, [1, 5, 0.5]), "NHWC")
    xp = importlib.import_module(f"zoo.{backend}.tensor_ops")
    actual = loss.total(xp, [xp.tensor(logits)], {"probabilities": xp.tensor(targets)})
    assert float(actual) == pytest.approx(float(expected), rel=1e-5)


def test_balanced_positives_weigh_as_much_as_the_negatives(caplog):
    targets = np.float32([[1, 1, 0]] + [[1, 0, 0]] * 9)
    train = Dataset("", ListedExamples([], targets), LABELS)
    task = MultiLabelTask(colour_spec(task=MultiLabel()))
    assert task.fit_settings(MultiLabelSettings(class_weights="balanced"), train).class_weights == (1, 9, 1)
    task.fit_settings(MultiLabelSettings(), train)
    assert "'lime green' has 1," in caplog.text


def test_five_steps_are_equal_on_both_backends_and_after_a_stop(fields, tmp_path):
    fields |= {"max_steps": 5, "mixup": 0.5, "cutmix": 1.0, "label_smoothing": 0.1, "class_weights": {"red": 3}}
    zoo.train(fields | {"max_steps": 2}, out=tmp_path / "resumed", backend="paddle")
    zoo.train(fields, out=tmp_path / "resumed", backend="paddle", resume=True)
    for name in ("tf", "paddle"):
        zoo.train(fields, out=tmp_path / name, backend=name)
    tf, paddle, resumed = (load_file(tmp_path / name / "last.safetensors") for name in ("tf", "paddle", "resumed"))
    support.assert_same_weights(resumed, paddle)
    support.assert_parity([tf[name] for name in paddle], list(paddle.values()))


def test_a_classifier_learns_the_labels_and_its_answers_are_a_data_set(fields, table, tmp_path, cli):
    zoo.train(fields, out=tmp_path / "run", backend="paddle", epochs=15, learning_rate=0.05, head_rate=1)
    model = tmp_path / "run/last.safetensors"
    assert (tasks.name_of(zoo.describe(model)), zoo.describe(model).labels) == ("multi_label", LABELS)
    scores = zoo.evaluate(model, table, backend="paddle")
    assert (scores.metric, scores.map, scores.macro_f1, scores.micro_f1) == ("map", 1, 1, 1)

    answers, drawings = tmp_path / "answers.csv", tmp_path / "drawn"
    assert cli("predict", model, table.parent, "--out", answers, "--draw", drawings, "--backend", "paddle")[0] == 0
    with answers.open() as file:
        given = [set(filter(None, row["labels"].split(";"))) for row in csv.DictReader(file)]
    assert given == [set(itertools.compress(LABELS, marks)) for marks in MARKS]
    again = zoo.inspect_data(answers)
    assert (again.task, again.splits["all"].images) == ("multi_label", 32)
    assert again.splits["all"].per_class == dict.fromkeys(LABELS, 16)
    with Image.open(next(drawings.rglob("07.*"))) as drawn:
        assert np.asarray(drawn).min() < 100  # black text, on a picture that is bright all over

    predictor = zoo.Predictor(model, backend="paddle")
    counts = [
        len(predictor.predict(table.with_name(name), **keep)[0].predictions)
        for name, keep in (("00.png", {}), ("00.png", {"score_threshold": 0}), ("07.png", {"top_k": 2}))
    ]
    assert counts == [0, 3, 2]

    zoo.export(model, tmp_path / "m.onnx", backend="paddle")
    assert zoo.evaluate(tmp_path / "m.onnx", table, backend="paddle").macro_f1 == 1
    zoo.convert(model, f"{tmp_path}/hub/")
    assert "multi-label classification" in (tmp_path / "hub/README.md").read_text()


def test_the_report_counts_missed_and_false_labels(table, tmp_path):
    model = save_model(tmp_path / "m.safetensors", task=MultiLabel(), labels=LABELS)
    zoo.evaluate(model, table, backend="paddle", score_threshold=0, report=tmp_path / "report")
    page = BeautifulSoup((tmp_path / "report/index.html").read_text("utf-8"), "html.parser")
    rows = [[cell.text for cell in row.find_all("td")] for row in page.find("table").find_all("tr")[1:]]
    assert {row[0]: row[3:] for row in rows} == {name: ["50.00%", "100.00%", "16", "0", "16"] for name in LABELS}
    assert "The worst 24 of 28 pictures" in page.text
    assert (len(page.find_all("img")), page.find("script")) == (48, None)


@pytest.mark.parametrize(
    ("width", "activation", "record"),
    [(1, "sigmoid", BinaryClassification()), (2, "sigmoid", MultiLabel()), (2, "tanh", Regression())],
)
def test_a_model_of_another_kind_gets_a_score_for_each_label(width, activation, record, table, tmp_path):
    start = save_model(tmp_path / "start.safetensors", width, activation, task=record)
    data = [(table.with_name(f"{number:02}.png"), marks[:2]) for number, marks in enumerate(MARKS[:8])]
    zoo.train(start, data=data, task="multi_label", out=tmp_path / "run", backend="paddle", epochs=1, mode="eager")
    spec = zoo.describe(tmp_path / "run/last.safetensors")
    assert (spec.task, spec.graph.output_types[0].channels) == (MultiLabel(), 2)
    assert spec.graph.last_activation() in (None, "sigmoid")


def test_the_task_follows_the_data_unless_the_model_can_take_it(table, colours, tmp_path):
    def task(model, data, **fields):
        return complete_recipe({"model": str(model), "data": str(data), **fields}).task

    own = save_model(tmp_path / "own.safetensors", task=MultiLabel())
    assert task("resnet18", table) == task("resnet18", colours, task="multi_label") == "multi_label"
    assert task(own, colours) == "multi_label"
    assert task("resnet18", colours) == task(own, colours, task="classification") == "classification"
    assert task("dan", table) == "regression"
