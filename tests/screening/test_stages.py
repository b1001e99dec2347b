import hashlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sslvnet import load_model
from sslvnet.io.columns import to_table
from sslvnet.screening import stages
from sslvnet.screening.blocks import in_blocks, tensor_column, tensors
from sslvnet.screening.decoder import Decoder, shared_decoder
from sslvnet.screening.order import Work
from tests import forms, helpers


@pytest.fixture(scope="module")
def model(tiny):
    return load_model(tiny, device="cpu")


def prepared(paths, known=(), decoder=None):
    work = to_table(Work, [Work(str(path), "v", os.path.getsize(path), 0) for path in paths])
    return stages.prepare(work, known, decoder or shared_decoder(224, 60))


def screened(paths, model, out, known=()):
    block = stages.score(prepared(paths, known), model)
    return stages.explain(block, model.bundle, str(out)).to_pylist()


@given(st.lists(st.integers(0, 9)), st.integers(1, 7))
def test_blocks_keep_every_row_in_order_with_its_tensor(lengths, size):
    numbers = np.arange(sum(lengths))
    whole = pa.table({"n": numbers, "t": tensor_column(numbers[:, None, None] * np.ones((2, 3)))})
    pages = [whole.slice(end - n, n) for n, end in zip(lengths, np.cumsum(lengths), strict=True)]
    blocks = list(in_blocks(pages, size))
    assert [n for block in blocks for n in block["n"].to_pylist()] == numbers.tolist()
    assert {len(block) for block in blocks[:-1]} <= {size} and all(
        0 < len(b) <= size for b in blocks
    )
    for block in map(pickle.loads, map(pickle.dumps, blocks)):
        assert (block["n"].to_numpy() == tensors(block, "t").T).all()


def test_files_without_pixels_do_not_shift_their_neighbours_results(tmp_path, model):
    first, second = helpers.write_archive(tmp_path, 2)
    bad, seen = tmp_path / "bad.jpg", tmp_path / "seen.dcm"
    bad.write_bytes(b"no picture")
    seen.write_bytes(forms.dicom(helpers.variant(9), PatientID="P7"))
    known = {hashlib.sha256(seen.read_bytes()).hexdigest()}
    rows = screened([bad, first, seen, second], model, tmp_path / "out", known)
    assert [row["status"] for row in rows] == ["failed", "screened", "known", "screened"]
    assert (rows[2]["patient_id"], rows[2]["risk"], rows[2]["retina"]) == ("P7", None, None)
    assert rows[1]["risk"] != rows[3]["risk"]
    assert rows[1::2] == [screened([one], model, tmp_path / "out")[0] for one in (first, second)]
    assert screened([bad, seen], model, tmp_path / "out", known) == rows[::2]


def test_pictures_are_on_disk_before_their_rows_and_replace_what_a_crash_left(
    tmp_path, model, monkeypatch
):
    paths, out, synced, fsync = (
        helpers.write_archive(tmp_path, 2),
        tmp_path / "out",
        set(),
        os.fsync,
    )
    screened(paths, model, out)
    whole = {path: path.read_bytes() for path in out.rglob("*.jpg")}
    for path in whole:
        path.write_bytes(b"")
    monkeypatch.setattr(os, "fsync", lambda file: (synced.add(os.fstat(file).st_ino), fsync(file)))
    rows = screened(paths, model, out)
    assert {Path(row[name]) for row in rows for name in ("retina", "gradcam_other")} <= set(whole)
    for path, data in whole.items():
        assert (
            path.read_bytes() == data and {path.stat().st_ino, path.parent.stat().st_ino} <= synced
        )


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("ctypes.string_at(0)", "decoder_crash"),
        ("time.sleep(60)", "decoder_timeout"),
        ("bytearray(2**31)", "out_of_memory"),
    ],
)
def test_a_file_that_ends_the_decoder_keeps_its_patient_and_spares_the_next(
    tmp_path, monkeypatch, fault, reason
):
    (tmp_path / "sitecustomize.py").write_text(f"""
import ctypes, time
from sslvnet.imaging import retina
real = retina.load_retina
retina.load_retina = lambda data, name, *a, **k: {fault} if name == "bad" else real(data, name, *a, **k)
""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "bad").write_bytes(forms.dicom(helpers.variant(0), PatientID="P7"))
    decoder = Decoder(224, 1 if reason == "decoder_timeout" else 60)
    block = prepared([tmp_path / "bad", *helpers.write_archive(tmp_path, 1)], (), decoder)
    assert block["reason"].to_pylist() == [reason, None]
    assert dict(block["tags"][0].as_py())["patient_id"] == "P7"


def test_once_the_model_is_converted_a_small_night_needs_neither_torch_nor_ray(tmp_path, model):
    helpers.write_archive(tmp_path / "a", 2)
    arguments = ["screen", f"{tmp_path}/a", "--out", f"{tmp_path}/out", "--device", "cpu"]
    script = f"""
import sys
from sslvnet.cli.main import main
assert main({[*arguments, "--model", model.bundle.location]!r}) == 0
assert not {{"torch", "ray"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert len(helpers.current(tmp_path / "out")) == 2
