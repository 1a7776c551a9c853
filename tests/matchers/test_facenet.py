"""FaceNet against plain facenet-pytorch."""

import numpy as np
import pytest
import torch
from facenet_pytorch import InceptionResnetV1, fixed_image_standardization

from faceage.datasets.layouts import FGNet
from faceage.errors import FaceageError
from faceage.extraction.extractor import Extractor
from faceage.matchers.facenet import FaceNet
from faceage.storage.cache import Cache
from tests.matchers.samples.facenet import random_network


def plain(model, crops):
    with torch.no_grad():
        pixels = torch.from_numpy(crops).permute(0, 3, 1, 2).float()
        return torch.cat(
            [model(fixed_image_standardization(part)) for part in pixels.split(32)]
        ).numpy()


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory):
    model, path = random_network(), tmp_path_factory.mktemp("weights") / "random.pt"
    torch.save(model.state_dict(), path)
    return model, path


@pytest.mark.slow
def test_folded_batch_norms_change_nothing(random_weights, cohort, cache):
    model, path = random_weights
    matcher = FaceNet(str(path), "float32").prepared(cache, "cpu")
    crops = Extractor(cohort, cache).crops(matcher.crop, cohort.images.index[:6])
    np.testing.assert_allclose(matcher.extractor("cpu")(crops), plain(model, crops), atol=2e-4)


@pytest.mark.slow
def test_default_embeddings_of_fgnet_match_plain_float32(real_data, real_weights, cache):
    model = InceptionResnetV1().eval()
    model.load_state_dict(torch.load(real_weights))
    extractor = Extractor(FGNet(real_data / "FGNET").load(cache), cache, requested_device="cpu")
    matcher = FaceNet(str(real_weights)).prepared(cache, "cpu")
    matcher = matcher.with_precision(cache, "cpu", extractor.trial_crops(matcher.crop))
    found = extractor.run([matcher])
    ok = found.faces["status"] == "ok"
    expected = plain(model, extractor.crops(matcher.crop, extractor.images.index[ok]))
    assert np.vecdot(found.arrays[0][ok], expected).min() >= 0.9995


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda state: dict(list(state.items())[1:]), "does not hold this network's weights"),
        (lambda state: {"epoch": 3}, "other than a state dict"),
        (lambda state: torch.nn.Linear(1, 1), "plain tensors"),
    ],
)
@pytest.mark.slow
def test_other_files_are_refused_and_never_replaced_by_random_weights(
    random_weights, tmp_path, content, cause
):
    torch.save(content(random_weights[0].state_dict()), tmp_path / "other.pt")
    with pytest.raises(FaceageError, match=cause):
        FaceNet(str(tmp_path / "other.pt"), "float32").prepared(Cache(tmp_path), "cpu").extractor(
            "cpu"
        )
