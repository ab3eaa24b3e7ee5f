"""The best answer for each frame of a video, in flat memory. It needs OpenCV: pip install opencv-python-headless.

python examples/video_frames.py resnet18 clip.mp4 --backend paddle
"""

import argparse
from collections.abc import Iterator

import cv2
import numpy as np

import zoo


def read_frames(video: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while True:
        has_frame, frame = video.read()
        if not has_frame:
            return
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)  # OpenCV reads BGR, and a Predictor takes RGB


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model", help="a classifier or a detector: a name with pretrained weights, or a saved file")
parser.add_argument("video")
parser.add_argument("--backend", help="tf or paddle")
arguments = parser.parse_args()

video = cv2.VideoCapture(arguments.video)
if not video.isOpened():
    parser.error(f"OpenCV cannot open {arguments.video}.")
predictor = zoo.Predictor(arguments.model, backend=arguments.backend)
for number, result in enumerate(predictor.stream(read_frames(video), top_k=1)):
    answers = [f"{each.label} {each.score:.3f}" for each in result.predictions]
    print(f"frame {number}:", *answers or ["nothing"])
video.release()
