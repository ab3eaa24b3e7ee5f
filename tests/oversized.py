"""A file past each limit, with the command that reads it and the words of its refusal."""

import io
import json
import os
import pickle
import struct
import tarfile
import zipfile
import zlib

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from zoo.data.readers import tfrecord_container
from zoo.weights.formats.safetensors import _checksum

MB = 2**20
GB = 2**30
AS_MASKS = ("data", "{}", "--task=segmentation")
CASES = {}


def case(title, words, *command):
    """In the command, {} stands for the file, which the function writes into a folder."""
    return lambda write: CASES.update({title: (write, words, command or ("show", "{}"))})


def text(folder, name, content):
    (folder / name).write_text(content)
    return folder / name


def sparse(folder, name, start, size):
    """Zeros follow its start, and take no room on the disk."""
    (folder / name).parent.mkdir(exist_ok=True)
    os.truncate(text(folder, name, start), size)
    return folder / name


def with_picture(folder, side=8):
    Image.new("RGB", (side, side)).save(folder / "a.png")
    return folder


def coco(folder, outline, side=8, classes=1):
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": side, "height": side}],
        "categories": [{"id": number, "name": f"c{number}"} for number in range(classes)],
        "annotations": [{"image_id": 1, "category_id": 0, "segmentation": outline}],
    }
    return text(with_picture(folder), "a.json", json.dumps(content))


def labelme(folder, kind, points, side=8):
    shape = {"label": "a", "shape_type": kind, "points": points}
    text(with_picture(folder), "a.json", json.dumps({"shapes": [shape], "imageWidth": side, "imageHeight": side}))
    return folder


@case("A PNG of 170 million pixels", "134,217,728 pixels", "predict", "resnet_cifar32", "{}", "--backend=paddle")
def _(folder):
    Image.new("1", (13_000, 13_000)).save(folder / "a.png")
    return folder / "a.png"


@case("A YAML file of 8 MB", "1 MB")
def _(folder):
    return text(folder, "a.yaml", "- 1\n" * 2 * MB)


@case("YAML nested 200,000 deep", "nesting")
def _(folder):
    return text(folder, "a.yaml", "[" * 200_000 + "]" * 200_000)


@case("YAML nested 2,000 deep through aliases", "64 levels")
def _(folder):
    return text(folder, "a.yaml", "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(2000)))


@case("YAML aliases that expand to 10^30 values", "1,000,000 values")
def _(folder):
    rows = (f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 10)}]\n" for i in range(30))
    return text(folder, "a.yaml", "a0: &a0 1\n" + "".join(rows))


@case("YAML aliases that expand to 6 GB of text", "1,000,000 values")
def _(folder):
    return text(folder, "a.yaml", f"a: &a {'x' * 8000}\nb: &b [{'*a,' * 900}]\nfamily: [{'*b,' * 900}]")


@case("Attention over 50,000 tokens", "2,147,483,648 numbers")
def _(folder):
    return text(folder, "a.yaml", "{family: vit, width: 64, heads: 64, depth: 1, patch: 1}")


@case("A YAML alias inside itself", "1,000,000 values")
def _(folder):
    return text(folder, "a.yaml", "family: resnet18\nstages: &a [*a]")


@case("A YAML number of a million characters", "8,192 characters")
def _(folder):
    return text(folder, "a.yaml", "width: 1" + ":1" * 500_000)


@case("XML entities that expand to 10^30 characters", "entities", "data", "{}")
def _(folder):
    with_picture(folder)
    entities = "".join(f'<!ENTITY a{i + 1} "{f"&a{i};" * 10}">' for i in range(30))
    text(folder, "a.xml", f'<!DOCTYPE annotation [<!ENTITY a0 "x">{entities}]><annotation>&a30;</annotation>')
    return folder


@case("A picture's XML file of 5 MB", "limit of 4 MB", "data", "{}")
def _(folder):
    return sparse(with_picture(folder), "a.xml", "<annotation>", 5 * MB).parent


@case("A picture's YOLO file of 5 MB", "limit of 4 MB", "data", "{}")
def _(folder):
    return sparse(with_picture(folder), "a.txt", "0 0.5 0.5 0.2 0.2\n", 5 * MB).parent


@case("A YOLO line with the class 10^9", "from 0 to 99999", "data", "{}")
def _(folder):
    return text(with_picture(folder), "a.txt", "1000000000 0.5 0.5 0.2 0.2").parent


@case("A list of labels of 5 MB", "limit of 4 MB", "data", "{}")
def _(folder):
    text(with_picture(folder), "a.txt", "0 0.5 0.5 0.2 0.2")
    return sparse(folder, "classes.txt", "cat\n", 5 * MB).parent


@case("A table of the masks' classes of 5 MB", "limit of 4 MB", *AS_MASKS)
def _(folder):
    Image.new("L", (8, 8)).save(with_picture(folder) / "a_mask.png")
    return sparse(folder, "class_dict.csv", "name,r,g,b\n", 5 * MB).parent


@case("A list of images of 300 MB", "limit of 256 MB", "data", "{}")
def _(folder):
    return sparse(with_picture(folder), "train.txt", "a.png 0\n", 300 * MB)


@case("A CSV of 2 GB", "limit of 1024 MB", "data", "{}")
def _(folder):
    return sparse(with_picture(folder), "labels.csv", "path,label\na.png,cat\n", 2 * GB)


@case("A COCO file of 3 GB", "limit of 2048 MB", "data", "{}", "--task=detection")
def _(folder):
    return sparse(folder, "a.json", '{"images": [], "annotations": [', 3 * GB)


@case("A CVAT file of 3 GB", "limit of 2048 MB", "data", "{}")
def _(folder):
    return sparse(folder, "a.xml", "<annotations>", 3 * GB)


@case("A CreateML file of 3 GB", "limit of 2048 MB", "data", "{}")
def _(folder):
    return sparse(folder, "a.json", '[{"image": "a.png", "annotations": [', 3 * GB)


@case("A LabelMe file of 3 GB", "limit of 2048 MB", "data", "{}", "--task=detection")
def _(folder):
    return sparse(with_picture(folder), "a.json", '{"shapes": [', 3 * GB).parent


@case("A mask of 170 million pixels", "134,217,728 pixels", *AS_MASKS)
def _(folder):
    Image.new("1", (13_000, 13_000)).save(with_picture(folder) / "a_mask.png")
    return folder


@case("A mask of 300 classes", "the limit is 255", *AS_MASKS)
def _(folder):
    ids = np.arange(300, dtype=np.uint16).reshape(15, 20).repeat(4, axis=0).repeat(3, axis=1)
    Image.fromarray(ids).save(with_picture(folder, side=60) / "a_mask.png")
    return folder


@case("COCO polygons of 300 classes", "the limit is 255", *AS_MASKS)
def _(folder):
    return coco(folder, [[0, 0, 5, 0, 5, 5]], classes=300)


@case("A COCO run-length encoding of 10^12 pixels", "134,217,728 pixels", *AS_MASKS)
def _(folder):
    return coco(folder, {"size": [10**6, 10**6], "counts": [0, 10**12]}, side=10**6)


@case("A COCO run of 10^12 pixels in a picture of 64", "do not add up", *AS_MASKS)
def _(folder):
    return coco(folder, {"size": [8, 8], "counts": [0, 10**12]})


@case("A COCO polygon that reaches 10^9 pixels", "in the picture's pixels", *AS_MASKS)
def _(folder):
    return coco(folder, [[0, 0, 10**9, 0, 5, 5]])


@case("A COCO polygon 160 million pixels long", "4,194,304 pixels", *AS_MASKS)
def _(folder):
    return coco(folder, [[-4000, 0, 4000, 5] * 10_000], side=1000)


@case("A LabelMe circle 10^9 pixels wide", "in the picture's pixels", *AS_MASKS)
def _(folder):
    return labelme(folder, "circle", [[0, 0], [0, 5 * 10**8]])


@case("LabelMe shapes for a picture of 10^12 pixels", "134,217,728 pixels", *AS_MASKS)
def _(folder):
    return labelme(folder, "polygon", [[0, 0], [5, 0], [5, 5]], side=10**6)


@case("A data set's zip that declares 4 GB", "256 MB", "data", "{}")
def _(folder):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cat/a.png", bytes(100))
        archive.getinfo("cat/a.png").file_size = 4 * GB
    return folder / "a.zip"


@case("A data set's zip that declares 6 million files", "5,000,000 files", "data", "{}")
def _(folder):
    files = 6 * 10**6
    zip64_end = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, files, files, 0, 0)
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, 0, 1)
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 0xFFFF, 0xFFFF, 0, 0, 0)
    (folder / "a.zip").write_bytes(zip64_end + locator + end)
    return folder / "a.zip"


@case("A TFRecord whose record declares 4 GB", "limit of 256 MB", "data", "{}")
def _(folder):
    length = struct.pack("<Q", 4 * GB)
    (folder / "a.tfrecord").write_bytes(length + struct.pack("<I", tfrecord_container._checksum(length)))
    return folder / "a.tfrecord"


@case("A CIFAR archive whose batch declares 4 GB", "limit of 256 MB", "data", "{}")
def _(folder):
    member = tarfile.TarInfo("cifar-10-batches-bin/data_batch_1.bin")
    member.size = 4 * GB
    (folder / "a.tar").write_bytes(member.tobuf() + bytes(MB))
    return folder / "a.tar"


@case("A segmenter of 300 classes", "at most 255")
def _(folder):
    return text(folder, "a.yaml", "{family: unet_resnet18, num_classes: 300}")


@case("An npz of 0.3 MB that unpacks to 300 MB", "256 MB")
def _(folder):
    with zipfile.ZipFile(folder / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("a.npy", "w") as member:
        for _ in range(300):
            member.write(bytes(MB))
    return folder / "a.npz"


@case("A gzip tar that declares 4 GB", "256 MB")
def _(folder):
    member = tarfile.TarInfo("a.w0")
    member.size = 4096 * MB
    packer = zlib.compressobj(wbits=31)
    (folder / "a.tar.gz").write_bytes(packer.compress(member.tobuf() + bytes(MB)) + packer.flush())
    return folder / "a.tar.gz"


@case("A MATLAB file of 0.3 MB that unpacks to 300 MB", "256 MB")
def _(folder):
    packer = zlib.compressobj()
    packed = b"".join(packer.compress(bytes(MB)) for _ in range(300)) + packer.flush()
    (folder / "a.mat").write_bytes(b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed)
    return folder / "a.mat"


@case("A pickle of 1 MB that names one array 5,000 times", "256 MB")
def _(folder):
    (folder / "a.pkl").write_bytes(pickle.dumps([np.zeros((512, 512), np.float32)] * 5000))
    return folder / "a.pkl"


@case("An npz whose header declares 4 TB", "damaged")
def _(folder):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (MB, MB)})
    with zipfile.ZipFile(folder / "a.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    return folder / "a.npz"


@case("A model of 11 billion weights", "2,147,483,648 numbers")
def _(folder):
    return text(folder, "a.yaml", "{family: resnet18, width: 2048}")


@case("A layer's output of 17 billion numbers", "2,147,483,648 numbers")
def _(folder):
    return text(folder, "a.yaml", "{family: resnet18, input_size: 32768}")


@case("A pool a million pixels wide", "between 1 and 4096")
def _(folder):
    return text(folder, "a.cfg", "[net]\nwidth=32\nheight=32\n[maxpool]\nsize=1000000\n")


@case("A Darknet cfg of 100,000 layers", "10,000 layers")
def _(folder):
    return text(folder, "a.cfg", "[net]\nwidth=32\nheight=32\n" + "[conv]\nactivation=linear\n" * 100_000)


@case("A model file of 50,000 layers", "10,000 layers")
def _(folder):
    nodes = [{"name": f"a{i}", "op": {"type": "Dropout", "rate": 0.5}, "inputs": ["input"]} for i in range(50_000)]
    record = {"version": 1, "spec": {"graph": {"input_shape": [3, 8, 8], "nodes": nodes, "outputs": ["a0"]}}}
    save_file({}, folder / "a.safetensors", {"twinzoo": json.dumps(record | {"crc32": _checksum(record, {})})})
    return folder / "a.safetensors"
