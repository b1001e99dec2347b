import hashlib
import re
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from sslvnet.imaging.quality import measure
from sslvnet.imaging.retina import crop_retina
from sslvnet.inference import triage
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import (
    CPU_EXACT,
    GPU_MODE,
    REFERENCE,
    choose_mode,
    native_cpu_modes,
)
from sslvnet.model.bundle import read_bundle
from sslvnet.model.network import SSLVNet
from sslvnet.model.outputs import LABELS
from sslvnet.model.weights import pack
from tests.forms import every_form
from tests.helpers import encode, retina, variant, write_archive


@pytest.fixture(scope="module")
def reference():
    return Predictor(read_bundle(), device="cpu", mode=REFERENCE)


@pytest.fixture(scope="module")
def retinas():
    return [crop_retina(variant(5 * n, 700), 448) for n in range(3)]


def score(predictor, retinas):
    return predictor.score(np.array([r.pixels for r in retinas]), [measure(r) for r in retinas])


def table(predictions, field="probabilities"):
    return np.array([list(getattr(p, field).values()) for p in predictions])


def test_uncertainty_matches_whole_forward_passes(reference, retinas):
    network, pixels = reference.runtime.network, torch.from_numpy(retinas[0].pixels[None])
    passes = np.stack([network(pixels, keep[None])[0].numpy() for keep in network.head.mc_keep])
    naive = triage.probabilities(reference.bundle.operating_point, passes).var(axis=0)
    assert len(passes) == 20 and naive.min() > 0
    np.testing.assert_allclose(
        table(score(reference, retinas), "uncertainties")[0], naive, rtol=1e-3
    )


def test_a_result_does_not_depend_on_its_batch_or_its_worker(bundled, retinas):
    together = score(bundled, retinas)
    other_worker = Predictor(read_bundle(), threads=1)
    alone = [score(other_worker, [one])[0] for one in retinas]
    for field in ("probabilities", "uncertainties"):
        np.testing.assert_allclose(table(alone, field), table(together, field), atol=1e-5)


@pytest.mark.parametrize("mode", [CPU_EXACT, *native_cpu_modes()[:2]])
def test_fast_modes_stay_near_the_reference(reference, retinas, mode):
    fast = table(score(Predictor(read_bundle(), device="cpu", mode=mode), retinas))
    assert np.abs(fast - table(score(reference, retinas))).mean() < (
        1e-5 if mode == CPU_EXACT else 0.01
    )


def test_the_gpu_path_stays_near_the_reference(tiny):
    """On a GPU where there is one; otherwise the same code, in fp16 on the CPU."""
    retinas, bundle = [crop_retina(variant(n), 224) for n in range(3)], read_bundle(tiny)
    fast, exact = Predictor(bundle, mode=GPU_MODE), Predictor(bundle, device="cpu", mode=REFERENCE)
    np.testing.assert_allclose(table(score(fast, retinas)), table(score(exact, retinas)), atol=1e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {"spot_counter": True, "image_size": 256},
        {"cnn": None, "lesion_attention": False},
        {"vit": None, "lesion_graph": False, "transformer": False},
    ],
)
def test_every_answer_survives_conversion_whatever_the_networks_shape(tiny, changes):
    torch.manual_seed(0)
    bundle = read_bundle(tiny)
    shape = replace(bundle.architecture, **changes)
    weights = pack(SSLVNet(shape, len(LABELS)).state_dict())
    bundle = replace(bundle, architecture=shape, weights_sha256=hashlib.sha256(weights).hexdigest())
    pixels = np.array([crop_retina(variant(9 * n), shape.image_size).pixels for n in range(2)])
    converted, eager = (
        Predictor(bundle, weights, device="cpu", mode=mode).runtime(pixels)
        for mode in (CPU_EXACT, REFERENCE)
    )
    for ours, theirs in zip(converted, eager, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("processor", "holding", "expected"),
    [
        ({"fp32", "bf16", "int8"}, ["bf16+bf16", "fp32+int8"], "bf16+bf16"),
        ({"fp32", "int8"}, ["bf16+bf16", "fp32+int8"], "fp32+int8"),
        ({"fp32"}, ["bf16+int8"], CPU_EXACT),
        ({"fp32", "bf16", "int8"}, [], CPU_EXACT),
    ],
)
def test_a_precision_needs_both_the_processor_and_the_bundle(
    monkeypatch, processor, holding, expected
):
    monkeypatch.setattr("sslvnet.inference.runtimes.precision.native_precisions", lambda: processor)
    bundle = read_bundle()
    bundle.fidelity.clear()
    bundle.fidelity.update(
        {"bf16+int8": {"holds": False}} | {mode: {"holds": True} for mode in holding}
    )
    assert choose_mode(bundle, "cpu") == expected


def test_predict_answers_for_every_path_in_order(bundled, tmp_path):
    good = write_archive(tmp_path, 2)
    (tmp_path / "cut.jpg").write_bytes(encode(retina())[:9000])
    found = bundled.predict([good[0], tmp_path / "cut.jpg", tmp_path / "gone.jpg", good[1]])
    assert [(p.status, p.reason) for p in found[1:3]] == [
        ("failed", "truncated"),
        ("deferred", "missing"),
    ]
    assert (found[0].uri, found[3].uri) == tuple(good)
    assert list(found[3].probabilities) == list(LABELS)
    assert bundled.predict([]) == []


def test_every_form_scores_like_the_clean_file(bundled, tmp_path):
    pixels = cv2.copyMakeBorder(retina(960), 0, 0, 60, 60, cv2.BORDER_CONSTANT)
    forms = {"clean.png": encode(pixels, "PNG")} | every_form(pixels)
    paths = [tmp_path / f"ü 眼 [#%;*] {name}" for name in forms]
    for path, data in zip(paths, forms.values(), strict=True):
        path.write_bytes(data)
    scores = table(bundled.predict(paths))
    assert scores.shape == (len(forms), 8)
    changes = dict(zip(forms, np.abs(scores - scores[0]).max(axis=1), strict=True))
    # Lossy forms hold other pixels: see the model card.
    lossy = re.compile(r"(?<!png)\.jpg|lossy|^jpeg(?!_ls|_2000)")
    assert {n: d for n, d in changes.items() if d > (0.07 if lossy.search(n) else 0.01)} == {}


def test_a_new_process_can_score_on_many_threads_at_once(tiny):
    """OpenVINO's binding deadlocks if its first use is by two threads."""
    script = f"""
import numpy as np
from sslvnet.inference.predictor import Predictor
from sslvnet.model.bundle import read_bundle
model = Predictor(read_bundle({tiny!r}), device="cpu", threads=8)
print(len(model.outputs(np.zeros((8, 224, 224, 3), np.uint8)).logits))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout.split() == [b"8"]
