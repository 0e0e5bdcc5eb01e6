"""What only a GPU can show: TensorRT's accuracy, and FAISS there."""

import json

import numpy as np
import pytest

from lucc_perception.cli.models import ModelSettings, chosen_models
from lucc_perception.engines.loading import load_model
from lucc_perception.reid.gallery.search_index import SearchIndex

pytestmark = [pytest.mark.gpu, pytest.mark.slow]
MODELS = chosen_models(ModelSettings())


def on_both(lucc, *command):
    """Return the first row of the reference, and that of TensorRT."""
    for backend in ("torch", "tensorrt"):
        status, output, _ = lucc(*command, "--backend", backend)
        assert status == 0
        yield json.loads(output.splitlines()[0])


@pytest.mark.parametrize("name", MODELS)
def test_auto_takes_tensorrt_and_keeps_fp16(name):
    loaded = load_model(MODELS[name], "auto")
    loaded.engine.close()
    assert (loaded.backend, loaded.warning) == ("tensorrt", None)


@pytest.mark.parametrize("profile", ["fast", "accurate"])
@pytest.mark.parametrize("photos", ["RoadAnomaly21", "RoadObstacle21"])
def test_ap_is_within_half_a_point(lucc, shared_data, photos, profile):
    folder = shared_data / "anomaly_validation" / photos
    reference, compiled = on_both(lucc, "evaluate", "anomaly", folder, "--profile", profile)
    assert compiled["ap"] == pytest.approx(reference["ap"], abs=0.5)


def test_rank1_is_within_one_point(lucc, shared_data, tmp_path):
    folder = shared_data / "vehicle_pairs"
    reference, compiled = on_both(lucc, "evaluate", "reid", folder, "--out", tmp_path)
    assert compiled["rank1"] == pytest.approx(reference["rank1"], abs=1)


def test_faiss_finds_on_the_gpu_what_it_finds_on_the_cpu(monkeypatch):
    on_gpu = SearchIndex(256)
    if not on_gpu.on_gpu:
        pytest.skip("needs faiss-gpu")
    monkeypatch.setattr("faiss.get_num_gpus", lambda: 0)
    on_cpu = SearchIndex(256)
    assert not on_cpu.on_gpu
    vectors = np.random.default_rng(0).normal(size=(5020, 256))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for rows in (range(5), range(5, 5000)):  # first fewer than are asked for
        for index in (on_gpu, on_cpu):
            index.add(7 * np.array(rows), vectors[rows])
        for query in vectors[5000:, None]:
            assert on_gpu.nearest(query, 10) == on_cpu.nearest(query, 10)
