"""A mutated or oversized config.json or preprocessor_config.json of transformers gives one ZooError."""

import json

import attrs
import numpy as np
import pytest
from safetensors.numpy import save_file

import zoo
from tests.fuzzing import assert_raises_only_zoo_error, with_other_value
from zoo.importers.transformers import processor
from zoo.importers.transformers.architectures import BY_MODEL_TYPE
from zoo.loading import hub

CONFIG = "config.json"
SMALL = {
    "depths": [1, 1, 1, 1], "num_hidden_layers": 1, "depth_coefficient": 0.1, "width_coefficient": 1.0,
    "strides": [1] * 7, "encoder_layers": 1, "decoder_layers": 1, "backbone": "resnet18",
}  # fmt: skip
HEAD = {"id2label": {"0": "a", "1": "b"}, "problem_type": "single_label_classification"}


def sound_files(model_type):
    """With every key that we read."""
    cls = BY_MODEL_TYPE[model_type]
    config = {key: SMALL.get(key, value) for key, value in attrs.asdict(cls()).items()}
    config |= HEAD | {"model_type": model_type, "architectures": [cls.HEAD]}
    sizes = {"Detr": {"shortest_edge": 224, "longest_edge": 300}, "ConvNext": {"shortest_edge": 224}}
    steps = attrs.asdict(processor.DetrProcessor(cls.PROCESSOR, image_mean=(0.1, 0.2, 0.3)))
    steps |= {"image_processor_type": cls.PROCESSOR, "size": sizes.get(cls.PROCESSOR, {"height": 224, "width": 224})}
    return json.loads(json.dumps({CONFIG: config, processor.NAME: steps}))


def read(folder, files):
    save_file({"a": np.ones(1, np.float32)}, folder / "model.safetensors")
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return hub.read_path(folder, is_model_given=False)


@pytest.mark.parametrize("name", [CONFIG, processor.NAME])
def test_a_mutated_file_raises_nothing_but_zoo_error(name, tmp_path):
    by_type = [sound_files(model_type) for model_type in BY_MODEL_TYPE]
    for files in by_type:
        checkpoint = read(tmp_path, files)
        assert checkpoint.spec, checkpoint.obstacle

    def read_mutant(rng):
        files = rng.choice(by_type)
        read(tmp_path, files | {name: with_other_value(files[name], rng)})

    assert_raises_only_zoo_error(read_mutant, tmp_path)


@pytest.mark.parametrize(
    ("name", "key", "make", "words"),
    [
        (CONFIG, "comment", lambda: " " * 2**25, "limit of 32 MB"),
        (processor.NAME, "comment", lambda: " " * 2**25, "limit of 32 MB"),
        (CONFIG, "num_hidden_layers", lambda: 10**9, "between 1 and 500"),
        (CONFIG, "intermediate_size", lambda: 2**21, "2,147,483,648 numbers"),
        (CONFIG, "patch_size", lambda: 5000, "4096"),
        (processor.NAME, "size", lambda: 2**14, "2,147,483,648 numbers"),
    ],
)
def test_a_file_past_a_limit_is_refused(name, key, make, words, tmp_path):
    files = sound_files("vit")
    files[name][key] = make()
    with pytest.raises(zoo.ZooError, match=words) as refusal:
        read(tmp_path, files)
    assert str(tmp_path) in str(refusal.value)
