import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sslvnet.imaging.retina import crop_retina
from sslvnet.model.outputs import LABELS
from sslvnet.model.spot_counter import SpotCounter
from sslvnet.training.objectives.painting import painted_sample
from tests.helpers import retina

NORMAL_EYE, GLAUCOMA = np.eye(8, dtype=np.float32)[[0, 2]]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([224, 448]))
def test_spots_are_marked_where_they_are_painted(seed, size):
    pixels, rng = crop_retina(retina(), size).pixels, np.random.default_rng(seed)
    clean, targets = pixels.copy(), NORMAL_EYE.copy()
    samples = (
        painted_sample({"pixels": pixels, "targets": targets}, LABELS, rng) for _ in range(200)
    )
    sample = next(sample for sample in samples if sample["spots"].any())
    darker = (clean.astype(int) - sample["pixels"])[..., 1]
    by_cell = darker.reshape(size // 32, 32, size // 32, 32).max(axis=(1, 3))
    assert darker.min() == 0 and by_cell[sample["spots"] == 1].min() >= 3
    assert np.isnan(sample["targets"][:2]).all() and not sample["targets"][2:].any()
    assert np.array_equal(pixels, clean) and np.array_equal(targets, NORMAL_EYE)


def test_an_eye_that_may_have_spots_of_its_own_is_left_alone():
    pixels, rng = crop_retina(retina(), 224).pixels, np.random.default_rng(0)
    for targets in [GLAUCOMA, np.full(8, np.nan, np.float32)] * 20:
        sample = painted_sample({"pixels": pixels, "targets": targets}, LABELS, rng)
        assert sample["pixels"] is pixels and np.isnan(sample["spots"]).all()


def test_one_spot_in_a_whole_map_moves_the_logits():
    counter, features = SpotCounter(1, 8), torch.zeros(2, 1, 14, 14)
    torch.nn.init.ones_(counter.detect.weight)
    features[1, 0, 3, 3] = 10
    clean, spotted = counter(features)
    assert (spotted - clean)[0] < -0.4 and (spotted - clean)[1] > 0.6
