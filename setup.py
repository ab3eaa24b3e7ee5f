import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
# We work around faults of the frameworks, so only the versions that we have tested are claimed.
# After TensorFlow 2.21, importing Paddle crashes the process.
TF_VERSIONS = ">=2.22,<2.23"
TF = [f"tensorflow{TF_VERSIONS}", "keras>=3.12,<3.17"]
TF_GPU = [*TF, f'tensorflow[and-cuda]{TF_VERSIONS}; sys_platform == "linux"']
PADDLE = ["paddlepaddle>=3.3,<3.4", "setuptools"]  # Paddle imports setuptools and does not declare it
EXPORT = ["onnx>=1.19", "onnxruntime>=1.20"]
OPENVINO = [*EXPORT, "openvino>=2026.0", "openvino-telemetry>=2026.5"]
DEMO = ["scikit-image"]
DOCS = ["docstring-parser>=0.16", "mkdocs>=1.6,<2", "mkdocs-material>=9.5,<10"]
DEV = [
    "pytest",
    "pytest-xdist",
    "hypothesis",
    "ruff",
    "mypy",
    "types-PyYAML",
    "types-tqdm",
    'import-linter>=2.18; python_version >= "3.11"',
    "opencv-python-headless<5",
    "ai-edge-litert",
    "albumentations>=2",
    "datasets",
    "markdown-it-py",
    "scikit-learn",
    "tensorboard",
]

setup(
    name="twinzoo",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "zoo/__init__.py").read_text(encoding="utf-8"))[0],
    description="Vision models described once, and built natively for TensorFlow and PaddlePaddle",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.10,<3.14",
    packages=[*find_packages(include=["zoo", "zoo.*"]), "twinzoo_weights", "twinzoo_weights.labels"],
    package_dir={"twinzoo_weights": "weights"},
    package_data={
        "": ["*.yaml", "*.jinja"],
        "zoo": ["py.typed", "__init__.pyi"],
        "twinzoo_weights": ["*.safetensors"],
        "twinzoo_weights.labels": ["*.txt"],
    },
    install_requires=[
        "attrs>=23.2",
        "beautifulsoup4>=4.13",
        "cattrs>=24.1",
        "click>=8.2",
        "filelock>=3.15.1",
        "google-crc32c>=1.6",
        "h5py>=3.11",
        "huggingface_hub>=0.34",
        "jinja2>=3.1",
        "lazy_loader>=0.4",
        "matplotlib>=3.8.4",
        "ml_dtypes>=0.5.1",
        "numpy>=2,<2.6",  # TensorFlow 2.22 crashes on 1.26, and does not import with 2.6
        "pillow>=11.3",
        "pillow-heif>=1.0",
        "protobuf>=4.25.8",
        "pycocotools>=2.0.8",
        "pyyaml>=6",
        "safetensors>=0.6.1",
        "scipy>=1.13",
        "tensorboardX>=2.6.4",
        "tqdm>=4.66",
    ],
    extras_require={
        "tf": TF,
        "tf-gpu": TF_GPU,
        "paddle": PADDLE,
        "export": EXPORT,
        "openvino": OPENVINO,
        "all": TF + PADDLE + EXPORT + OPENVINO,
        "demo": DEMO,
        "dev": TF + PADDLE + EXPORT + OPENVINO + DEMO + DOCS + DEV,
    },
    entry_points={"console_scripts": ["zoo = zoo.cli.main:main"]},
)
