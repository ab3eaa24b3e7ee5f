import sys

import pytest

import zoo
from tests import support
from tests.oversized import CASES
from zoo.files.text import parse_yaml


@pytest.mark.parametrize("title", CASES)
def test_a_file_past_a_limit_is_refused_by_name(title, tmp_path, cli):
    write, words, command = CASES[title]
    file = write(tmp_path)
    code, _, error = cli(*(each.format(file) for each in command))
    assert (code, error.count("error:")) == (2, 1)
    assert words in error
    assert file.name in error


def test_yaml_up_to_the_limits_is_read():
    assert str(parse_yaml("[" * 64 + "]" * 64, "")) == "[" * 64 + "]" * 64
    assert parse_yaml("- &a " + "[" * 63 + "]" * 63 + "\n- *a\n- &b [1]\n- [[*b]]", "")[3] == [[[1]]]


def test_a_generous_limit_reserves_no_memory(tmp_path):
    (tmp_path / "a.json").write_text("{}")
    imports = "import resource, sys; from zoo.files.text import read_text"
    script = f"{imports}; resource.setrlimit(resource.RLIMIT_AS, (2**30,) * 2)"
    assert support.python("-c", f"{script}; print(read_text(sys.argv[1], 2**31))", tmp_path / "a.json").stdout == "{}\n"


def test_a_model_deeper_than_pythons_recursion_limit_builds(backend):
    def chain():
        g = zoo.Builder(2)
        x = g.global_pool(g.input)
        for _ in range(1050):
            x = g.relu(x)
        return zoo.ModelSpec(g.finish(g.dense("fc", x, 2)))

    zoo.register("chain", chain)
    before, model = sys.getrecursionlimit(), support.lively("chain", backend)
    assert support.outputs(model, support.noise(zoo.describe(model)))[0].shape == (2, 2)
    assert sys.getrecursionlimit() == before
