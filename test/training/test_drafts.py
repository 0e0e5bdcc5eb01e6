import pytest

from lucc_perception.errors import LuccError
from lucc_perception.model_store import ModelStore
from lucc_perception.training.drafts import drafted


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("failure", [LuccError, KeyboardInterrupt])
def test_a_failure_leaves_no_weights_and_spares_earlier_ones(tmp_path, failure):
    out = ModelStore(tmp_path / "out")

    def train(text, fail):
        with drafted(out, out, ModelStore()) as store:
            store.path("embedding").write_text(text)
            if fail:
                raise failure

    with pytest.raises(failure):
        train("first", fail=True)
    assert not out.weights.exists()
    train("second", fail=False)
    good = contents(out.weights)
    assert good["embedding.safetensors"] == b"second"
    assert good["keypoints.safetensors"] == ModelStore().path("keypoints").read_bytes()
    with pytest.raises(failure):
        train("third", fail=True)
    assert contents(out.weights) == good


def test_an_error_names_the_weights_and_not_their_draft(tmp_path):
    out = ModelStore(tmp_path)
    out.path("synthesis").write_text("broken")
    with pytest.raises(LuccError) as failure, drafted(out, out) as store:
        store.describe("synthesis")
    assert str(failure.value).startswith(f"{out.path('synthesis')}: unreadable")


def test_a_killed_run_would_leave_nothing_that_loads(tmp_path):
    with drafted(ModelStore(tmp_path), ModelStore()) as store:
        assert store.digest("embedding") == ModelStore().digest("embedding")
        assert not list(tmp_path.rglob("*.safetensors"))


def test_a_stage_trained_earlier_is_kept_over_the_shipped_one(tmp_path):
    out = ModelStore(tmp_path)
    out.path("synthesis").write_text("mine")
    with drafted(out, out, ModelStore()):
        pass
    assert out.path("synthesis").read_text() == "mine"
