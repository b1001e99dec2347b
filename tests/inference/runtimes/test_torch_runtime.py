"""The GPU's code, against the CPU's fp32. Where there is no GPU, the same code runs on the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from sslvnet.imaging.retina import crop_retina
from sslvnet.inference import triage
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import COMPILE, GPU_MODE, REFERENCE
from sslvnet.model.bundle import read_bundle
from sslvnet.system.hardware import has_gpu
from tests.helpers import variant

on_gpu = pytest.mark.skipif(not has_gpu(), reason="needs a GPU")


def retinas(count, side):
    """Each is unlike the next, so that an answer given to the wrong image shows."""
    turned = np.array([crop_retina(variant(11 * n, side + 96), side).pixels for n in range(count)])
    return (turned * np.random.default_rng(0).uniform(0.5, 1, (count, 1, 1, 3))).astype(np.uint8)


def relative_errors(answers, expected):
    """The worst image's, for each field."""
    return {
        name: np.abs(ours - theirs).reshape(len(ours), -1).max() / (np.abs(theirs).max() + 1e-9)
        for name, ours, theirs in zip(answers._fields, answers, expected, strict=True)
    }


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_gpu)])
def test_batches_from_several_threads_each_get_their_own_answers(tiny, device):
    bundle = read_bundle(tiny)
    runtime = Predictor(bundle, device=device, mode=GPU_MODE).runtime
    pixels = retinas(2 * runtime.batch_size + 1, 224)
    expected = Predictor(bundle, device="cpu", mode=REFERENCE).runtime(pixels)
    orders = [np.random.default_rng(seed).permutation(len(pixels)) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        answered = list(threads.map(lambda order: runtime(pixels[order]), orders))
    for order, answers in zip(orders, answered, strict=True):
        errors = relative_errors(answers, [field[order] for field in expected])
        assert max(errors.values()) < 0.02, errors
        assert max(relative_errors(answers, expected).values()) > 0.1


def test_tf32_is_off(tiny, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    Predictor(read_bundle(tiny), mode=REFERENCE)
    assert not torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32


@pytest.fixture(scope="module")
def on_cpu():
    pixels = retinas(150, 448)
    return pixels, Predictor(read_bundle(), device="cpu", mode=REFERENCE).runtime(pixels)


@on_gpu
def test_the_gpus_reference_is_the_cpus(on_cpu):
    """TF32 would be some ten times further off."""
    pixels, expected = on_cpu
    answers = Predictor(read_bundle(), device="cuda", mode=REFERENCE).runtime(pixels)
    assert max(relative_errors(answers, expected).values()) < 2e-4


@on_gpu
@pytest.mark.parametrize("compiled", ["0", "1"])
def test_fp16_keeps_the_bundled_models_calls_and_maps(on_cpu, compiled, monkeypatch):
    monkeypatch.setenv(COMPILE, compiled)
    (pixels, expected), predictor = on_cpu, Predictor(read_bundle())
    assert predictor.mode == GPU_MODE and predictor.runtime.device_name != "cpu"
    answers, point = predictor.runtime(pixels), predictor.bundle.operating_point
    assert max(relative_errors(answers, expected).values()) < 0.05
    ours, theirs = (triage.probabilities(point, a.logits) for a in (answers, expected))
    same = np.equal(*(triage.label_calls(point.thresholds, p) for p in (ours, theirs)))
    assert np.abs(ours - theirs).mean() < 0.002 and same.mean() >= 0.995
    np.testing.assert_allclose(
        predictor.runtime(pixels[5:6]).logits[0], answers.logits[5], atol=1e-3
    )
