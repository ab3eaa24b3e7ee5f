"""The HTTP classifier and the video example, each with a model that names a picture's strongest colour."""

import io
import json
import re
import runpy
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import cv2
import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import ROOT

CFG = "[net]\nwidth=8\nheight=8\nchannels=3\n[avgpool]\n[softmax]\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    (folder / "x.cfg").write_text(CFG)
    zoo.convert(zoo.build(folder / "x.cfg", "paddle"), folder / "x.safetensors", labels=["red", "green", "blue"])
    return str(folder / "x.safetensors")


@pytest.fixture
def post(model):
    command = [sys.executable, "-m", "examples.http_classifier", model, "--backend", "paddle", "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.fullmatch(r"serving on http://127\.0\.0\.1:(\d+)/\n", server.stdout.readline())[1])

            def send(body, headers=()):
                with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
                    connection.request("POST", "/", body, dict(headers))
                    response = connection.getresponse()
                    return response.status, json.load(response)

            yield send
        finally:
            server.terminate()


def test_the_http_classifier_answers_and_outlasts_bad_requests(post):
    status, answer = post(b"no picture")
    assert (status, "not a picture" in answer["error"]) == (400, True)
    assert post(b"")[0] == 400
    assert post(None, {"Content-Length": str(2**30)})[0] == 413
    assert post(None, {"Content-Length": "some"})[0] == 411
    for colour in ("red", "blue"):
        file = io.BytesIO()
        Image.new("RGB", (30, 20), colour).save(file, "JPEG")
        status, answer = post(file.getvalue())
        assert (status, answer["size"], answer["predictions"][0]["label"]) == (200, [30, 20], colour)


def test_the_videos_frames_are_answered_in_order_and_in_rgb(model, tmp_path, monkeypatch, capsys):
    bgr = {"red": (0, 0, 255), "green": (0, 255, 0), "blue": (255, 0, 0)}
    colours = ["red", "red", "green", "blue", "red"] * 5
    path = str(tmp_path / "clip.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for colour in colours:
        writer.write(np.full((48, 64, 3), bgr[colour], np.uint8))
    writer.release()
    monkeypatch.setattr(sys, "argv", ["video_frames.py", model, path, "--backend", "paddle"])
    runpy.run_path(str(ROOT / "examples/video_frames.py"))
    answers = re.findall(r"frame (\d+): (\w+)", capsys.readouterr().out)
    assert answers == [(str(number), colour) for number, colour in enumerate(colours)]
