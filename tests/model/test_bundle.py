import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from sslvnet import load_model
from sslvnet.errors import UserError
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import REFERENCE
from sslvnet.inference.triage import probabilities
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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields["operating_point"]["outputs"].reverse(), "must start with normal"),
        (lambda fields: fields["preprocessing"].update(channels="BGR"), "preprocessing .*BGR"),
        (lambda fields: fields["operating_point"]["outputs"][1].update(kind="eye"), "of kind"),
        (lambda fields: fields["operating_point"]["outputs"][1].update(scale=-1), "impossible"),
        (lambda fields: fields.pop("architecture"), "lacks 'architecture'"),
        (
            lambda fields: fields["operating_point"]["outputs"].append(
                {"name": "drusen", "kind": "label"}
            ),
            "do not fit",
        ),
    ],
)
def test_outputs_and_preprocessing_are_checked_on_load(tiny, tmp_path, change, message):
    description = Path(shutil.copytree(tiny, tmp_path / "copy")) / "bundle.json"
    fields = json.loads(description.read_text())
    change(fields)
    description.write_text(json.dumps(fields))
    with pytest.raises(UserError, match=message):
        load_model(description.parent)


@pytest.mark.parametrize(
    "rule", ["sslvnet.model.gate_rules.DOUBTFUL", "sslvnet.imaging.rules.RULES"]
)
def test_a_changed_gate_is_another_model(tiny, monkeypatch, rule):
    before = read_bundle(tiny).model_id
    monkeypatch.setattr(rule, 0.5)
    assert read_bundle(tiny).model_id != before


def test_a_models_id_needs_no_heavy_import():
    script = (
        "import sys; from sslvnet.model.bundle import read_bundle; read_bundle().model_id; "
        "print(sorted({'torch', 'cv2'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("folder", "model_id", "expected"),
    [
        (
            "format_1",
            "untrained-1f73a94d50c8bf73",
            [0.4444, 0.5014, 0.5104, 0.5407, 0.5322, 0.4254, 0.5217, 0.5152],
        ),
        (
            "format_2",
            "untrained-9e7f34895f06bcd7",
            [0.5172, 0.573, 0.4631, 0.4702, 0.4762, 0.4234, 0.4974, 0.2813],
        ),
    ],
)
def test_an_older_bundle_keeps_its_id_and_its_answers(folder, model_id, expected):
    """The files and the figures are from versions 0.1.0 and 0.2.0."""
    bundle = read_bundle(Path(__file__).with_name(folder))
    pixels = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    logits = Predictor(bundle, device="cpu", mode=REFERENCE).outputs(pixels).logits
    assert bundle.model_id == model_id
    assert probabilities(bundle.operating_point, logits)[0] == pytest.approx(expected, abs=1e-4)
    assert replace(bundle, novelty_limit=0.5).model_id != model_id
