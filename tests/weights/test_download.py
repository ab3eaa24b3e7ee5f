import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import huggingface_hub
import pytest
from attrs import evolve

import zoo
from tests.weights.server import COMMIT, serve, serve_fitfully
from zoo.weights import catalog, resuming
from zoo.weights.download import fetch

GOOD, ALTERED = b"weights" * 1000, b"Weights" * 1000
SHA256 = hashlib.sha256(GOOD).hexdigest()


@pytest.fixture
def from_hub(monkeypatch, tmp_path):
    real = huggingface_hub.hf_hub_download

    def get(address, source="hf:owner/repo"):
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", partial(real, endpoint=address, cache_dir=tmp_path))
        return fetch(source, COMMIT, SHA256)

    return get


@pytest.mark.parametrize("bad", [ALTERED, GOOD[:100]], ids=["altered", "cut"])
def test_a_bad_download_is_fetched_again_and_then_works_offline(from_hub, bad):
    with serve(GOOD, bad) as (address, downloads):
        assert from_hub(address).read_bytes() == GOOD
    assert len(downloads) == 2
    assert from_hub(address).read_bytes() == GOOD


def test_two_bad_downloads_are_an_error(from_hub):
    with serve(GOOD, ALTERED, ALTERED) as (address, downloads), pytest.raises(zoo.ZooError, match="damaged twice"):
        from_hub(address)
    assert len(downloads) == 2


def test_a_cache_that_went_bad_is_mended(from_hub):
    with serve(GOOD) as (address, _):
        path = from_hub(address)
        path.chmod(0o644)
        path.write_bytes(GOOD[:100])
        assert from_hub(address).read_bytes() == GOOD


def test_what_cannot_be_had_is_explained(from_hub, monkeypatch):
    with serve(GOOD) as (address, _):
        with pytest.raises(zoo.ZooError, match=r"has no missing\.bin"):
            from_hub(address, "hf:owner/repo/missing.bin")
        with pytest.raises(zoo.ZooError, match="not a hub address"):
            from_hub(address, "hf:repo")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(zoo.ZooError, match="not cached"):
            from_hub(address)


def test_every_release_describes_a_model_with_its_labels():
    for model, releases in catalog.everything().items():
        for tag, release in releases.items():
            spec = zoo.describe(f"{model}.{tag}")
            assert len(spec.labels) == spec.num_classes
            assert release.checked == "mapping" or len(release.sha256) == 64


def test_our_own_weights_need_no_network(monkeypatch):
    monkeypatch.setattr("zoo.weights.download.fetch", None)
    release = catalog.releases("resnet_cifar32")["cifar10"]
    assert hashlib.sha256(release.fetch().read_bytes()).hexdigest() == release.sha256
    assert zoo.describe(zoo.build("resnet_cifar32", "paddle", pretrained=True)) == zoo.describe(release.fetch())


@pytest.mark.exhaustive
def test_our_own_weights_score_as_listed(backend, cifar10):
    listed = catalog.releases("resnet_cifar32")["cifar10"].top1
    assert 100 * zoo.evaluate("resnet_cifar32", cifar10, backend=backend).top1 == pytest.approx(listed, abs=0.02)


def test_two_fetches_at_once_leave_one_whole_file(monkeypatch, tmp_path):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "my cäche"))
    with serve(GOOD) as (address, _), ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(lambda _: fetch(f"{address}/w.pth", sha256=SHA256), range(4)))
    assert (path.read_bytes(), list(path.parent.iterdir())) == (GOOD, [path])


def test_a_cache_that_cannot_be_written_and_a_server_that_is_gone_are_explained(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "file"))
    with serve(GOOD) as (address, _), pytest.raises(zoo.ZooError, match="Set ZOO_CACHE"):
        fetch(f"{address}/w.pth")
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    with pytest.raises(zoo.ZooError, match="Check your network"):
        fetch(f"{address}/w.pth")
    assert not list((tmp_path / "cache").iterdir())


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path))
    monkeypatch.setattr(resuming, "PAUSE_SECONDS", 0)
    return tmp_path


def test_a_download_that_stalls_or_breaks_goes_on_where_it_stopped(cache, monkeypatch):
    monkeypatch.setattr(resuming, "STALL_SECONDS", 1)
    turns = ("stall", 1000), ("close", 500), ("status", 503), ("close", 1), ("close", 1)
    with serve_fitfully(GOOD, *turns) as (address, asked):
        assert fetch(f"{address}/w.pth", sha256=SHA256).read_bytes() == GOOD
    assert asked == [None, "bytes=1000-", "bytes=1500-", "bytes=1500-", "bytes=1501-", "bytes=1502-"]


def test_a_download_starts_over_if_the_server_has_no_ranges_or_the_file_changed(cache):
    with serve_fitfully(GOOD, ("close", 1000), ranges=False) as (address, _):
        assert fetch(f"{address}/a.pth").read_bytes() == GOOD
    with serve_fitfully(GOOD, ("close", 1000), ("change", ALTERED[:900])) as (address, _):
        assert fetch(f"{address}/b.pth").read_bytes() == ALTERED[:900]


@pytest.mark.parametrize(
    ("turn", "ranges", "message"),
    [
        (("stall", 0), True, "nothing came for 0.1 seconds, 3 times"),
        (("close", 1000), False, "cut short, 3 times"),
        (("status", 404), True, "answers 404, Not Found"),
    ],
)
def test_a_download_that_gets_no_further_ends(turn, ranges, message, cache, monkeypatch):
    if turn[0] == "stall":
        monkeypatch.setattr(resuming, "STALL_SECONDS", 0.1)
    with serve_fitfully(GOOD, *[turn] * 9, ranges=ranges) as (address, _), pytest.raises(zoo.ZooError, match=message):
        fetch(f"{address}/w.pth")
    assert not list(cache.iterdir())


def test_a_stalled_hub_download_is_tried_again(from_hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.5)
    with serve_fitfully(GOOD, ("stall", 1000)) as (address, asked):
        assert from_hub(address).read_bytes() == GOOD
    assert len(asked) > 1


PAGE = b"\n<!DOCTYPE html>\n<html><title>Moved</title></html>"


@pytest.mark.parametrize("sha256", [None, SHA256], ids=["unlisted", "listed"])
@pytest.mark.parametrize(
    ("content", "content_type", "message"),
    [
        (PAGE, "application/octet-stream", "a web page"),
        (b"Access denied", "text/plain; charset=utf-8", "a web page"),
        (b'{"error": "quota"}', "application/json", "a web page"),
        (b"", "application/octet-stream", "empty"),
    ],
    ids=["html", "text", "json", "empty"],
)
def test_an_error_page_is_never_cached(content, content_type, message, sha256, cache):
    with serve_fitfully(content, content_type=content_type) as (address, _), pytest.raises(zoo.ZooError, match=message):
        fetch(f"{address}/w.weights", sha256=sha256)
    assert not list(cache.iterdir())


def test_wrong_bytes_are_not_cached_and_weights_under_a_wrong_type_are(cache):
    weights = b"<\0\0\0" + GOOD
    with serve_fitfully(weights, content_type="text/html") as (address, _):
        with pytest.raises(zoo.ZooError, match="SHA-256"):
            fetch(f"{address}/w.pth", sha256=SHA256)
        assert not list(cache.iterdir())
        assert fetch(f"{address}/w.pth").read_bytes() == weights


def test_a_page_in_the_cache_is_replaced(cache):
    with serve(GOOD) as (address, _):
        fetch(f"{address}/w.pth").write_bytes(PAGE)
        assert fetch(f"{address}/w.pth").read_bytes() == GOOD


def test_a_page_from_the_hub_does_not_stay_in_its_cache(from_hub, tmp_path):
    with serve(PAGE) as (address, _), pytest.raises(zoo.ZooError, match="a web page"):
        from_hub(address)
    assert PAGE not in [file.read_bytes() for file in tmp_path.rglob("*") if not file.is_dir()]


@pytest.mark.parametrize("model", ["yolov3", "yolov3_spp", "yolov3_tiny"])
def test_darknets_weights_are_known_by_their_present_and_their_former_url(model):
    name = f"{model.replace('_', '-')}.weights"
    assert catalog.releases(model)["coco"].source == f"https://data.pjreddie.com/files/{name}"
    assert catalog.find_address(f"https://pjreddie.com/media/files/{name}") == (model, "coco")


def test_what_was_fetched_from_a_former_url_is_not_fetched_again(cache, monkeypatch):
    with serve(GOOD) as (address, downloads):
        former = fetch(f"{address}/old/w.weights")
        monkeypatch.setitem(catalog._MOVED_FROM, f"{address}/new", f"{address}/old")
        release = evolve(catalog.releases("yolov3")["coco"], source=f"{address}/new/w.weights", sha256=SHA256)
        assert release.fetch() == former
        former.write_bytes(PAGE)
        assert release.fetch().read_bytes() == GOOD
    assert downloads == ["/old/w.weights", "/new/w.weights"]
