import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from sslvnet import load_model
from sslvnet.errors import UserError
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import REFERENCE
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.model.bundle import BUNDLED, read_bundle
from sslvnet.model.network import SSLVNet
from sslvnet.model.weights import pack, unpack
from sslvnet.training.ablate import VARIANTS
from sslvnet.training.untrained import init_model


def test_the_paper_preset_has_the_papers_size():
    with torch.device("meta"):
        network = SSLVNet(ARCHITECTURES["paper"])
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(104.729e6, rel=0.005)


@pytest.mark.parametrize("name", VARIANTS)
def test_every_parameter_of_every_variant_gets_a_gradient(name):
    torch.manual_seed(0)
    network = SSLVNet(replace(ARCHITECTURES["tiny"], spot_counter=True, **VARIANTS[name][0]))
    network(torch.randint(0, 256, (2, 224, 224, 3), dtype=torch.uint8)).square().sum().backward()
    assert [name for name, p in network.named_parameters() if p.grad is None] == []


def test_compact_weights_are_small_and_close():
    tensors = SSLVNet(ARCHITECTURES["tiny"]).state_dict()
    compact = pack(tensors, compact=True)
    assert len(compact) < 0.6 * len(pack(tensors))
    torch.testing.assert_close(unpack(compact), dict(tensors), atol=1e-3, rtol=1e-3)


def test_the_bundled_model_is_trained_and_fits_the_package():
    assert read_bundle().trained
    assert sum(path.stat().st_size for path in Path(BUNDLED).iterdir()) < 30e6


def test_a_bundle_is_named_by_its_content(tiny, tmp_path):
    bundle = read_bundle(tiny)
    assert init_model("tiny", str(tmp_path / "same")).model_id == bundle.model_id
    assert init_model("tiny", str(tmp_path / "other"), seed=1).model_id != bundle.model_id
    assert (
        replace(bundle, operating_point=replace(bundle.operating_point, clear_below=0.2)).model_id
        != bundle.model_id
    )


def test_a_bundle_is_never_overwritten(tiny):
    with pytest.raises(UserError, match="already holds a model"):
        init_model("tiny", tiny)


def test_damaged_and_newer_bundles_are_refused(tiny, tmp_path):
    copy = Path(shutil.copytree(tiny, tmp_path / "copy"))
    (copy / "model.safetensors").write_bytes(
        (copy / "model.safetensors").read_bytes()[:-1] + b"\x07"
    )
    with pytest.raises(UserError, match="hash does not match"):
        load_model(copy)
    (copy / "bundle.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        load_model(copy)
    with pytest.raises(UserError, match="not a model bundle"):
        load_model(tmp_path)


def test_a_bundle_loads_from_s3(tiny, bucket):
    bundle = read_bundle(tiny)
    bundle.save(f"{bucket}/run/model", bundle.read_weights())
    assert load_model(f"{bucket}/run").bundle.model_id == bundle.model_id


def test_a_bundle_of_format_1_keeps_its_id_and_its_answers():
    """The files and the figures are from version 0.1.0."""
    bundle = read_bundle(Path(__file__).with_name("format_1"))
    pixels = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    logits = Predictor(bundle, device="cpu", mode=REFERENCE).outputs(pixels).logits[0]
    assert bundle.model_id == "untrained-1f73a94d50c8bf73"
    assert logits == pytest.approx(
        [-0.2233, 0.0057, 0.0415, 0.1633, 0.1291, -0.3006, 0.0867, 0.0609], abs=2e-4
    )
