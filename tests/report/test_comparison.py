"""`sslvnet compare`, and its page."""

import csv
import json
from dataclasses import replace

import pytest

from sslvnet.cli.main import main
from sslvnet.datasets.dataset import hash_files
from sslvnet.io import storage
from sslvnet.model.bundle import read_bundle
from sslvnet.screening.decoder import Decoder
from sslvnet.workflows.compare import Comparison, changes, compare
from tests.browser import overflows, pictures_load
from tests.helpers import encode, sql, variant, write_archive


def save(bundle, folder, clears, **changed):
    """A bundle that refers every readable eye for glaucoma, or clears it."""
    point = replace(bundle.operating_point, clear_below=1.0)
    for label in point.labels:
        called = label == ("normal" if clears else "glaucoma")
        point = point.with_output(label, threshold=0.5, shift=20.0 if called else -20.0)
    other = replace(bundle, operating_point=point, **changed)
    return other.save(str(folder), bundle.read_weights()).location


def test_an_archive_gives_the_workload_of_two_real_nights(
    screen, visit, tiny, tmp_path, monkeypatch
):
    archive, out, bundle = tmp_path / "a", tmp_path / "out", read_bundle(tiny)
    larger = replace(bundle.architecture, image_size=2 * bundle.architecture.image_size)
    a = save(bundle, tmp_path / "A", False)
    b = save(bundle, tmp_path / "B", True, architecture=larger)
    write_archive(archive, 5)
    storage.write(f"{archive}/2_right.jpg", encode(variant(8))[:2000])
    storage.write(f"{archive}/=<b>dark.jpg", encode(variant(7) // 10))
    storage.write(f"{archive}/=<b>bright.jpg", encode(variant(9)))
    (archive / "notes.txt").write_text("no photograph")
    nights = {"b": tmp_path / "night", "a": archive / "night"}
    for side, model in (("b", b), ("a", a)):
        screen(archive, nights[side], model=model)

    decoded, decode = [], Decoder.__call__
    monkeypatch.setattr(Decoder, "__call__", lambda *call: decoded.append(call[2]) or decode(*call))
    monkeypatch.setitem(changes.PICTURED, "newly_cleared", 4)
    report = compare(Comparison(source=str(archive), models=(a, b), out=str(out)))
    assert len(decoded) == len(set(decoded)) == 9
    assert (report["images"], report["skipped"], len(report["unread"])) == (7, 1, 1)
    assert {kind: n for kind, n in report["changes"].items() if n} == {"newly_cleared": 6}
    for side, night in nights.items():
        counted = sql(night, "SELECT decision, count(*) AS n FROM visits GROUP BY decision")
        visits = report["workload"]["visits"][side]
        assert all(visits[each["decision"]] == each["n"] for each in counted)
        assert visits["for_graders"] == {"a": 5, "b": 2}[side]

    rows = list(csv.DictReader((out / "changes.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 6 and "'=<b>bright.jpg" in {row["file"] for row in rows}
    assert {(row["findings_a"], row["decision_b"]) for row in rows} == {("glaucoma", "no_finding")}
    page = visit(out / "index.html", 768, 1024)
    assert pictures_load(page) == [True] * 8 and not overflows(page)
    text = page.inner_text("main")
    assert "Newly cleared: 6 photographs" in text and "These are the first 4" in text
    assert "-3 (-60%)" in page.inner_text("#visits")


def test_a_dataset_gives_paired_differences_on_patients_new_to_both(visit, tiny, tmp_path, capsys):
    uris, bundle, table = write_archive(tmp_path, 16), read_bundle(tiny), f"{tmp_path}/labels.csv"
    lines = [f"{uri},{n // 2},{1 - n // 2 % 2},{n // 2 % 2}" for n, uri in enumerate(uris)]
    storage.write(table, "\n".join(["image,patient,normal,diabetic_retinopathy", *lines]).encode())
    seen = hash_files([uris[0], uris[2]])
    a = save(bundle, tmp_path / "A", False, seen=seen[:1])
    b = save(bundle, tmp_path / "B", True, seen=seen[1:])
    command = ["compare", table, "--model", a, "--model", b, "--out", str(tmp_path / "out")]
    assert main(command) == 0
    assert "+1.000 (+1.000 to +1.000)" in capsys.readouterr().out
    report = json.loads((tmp_path / "out/comparison.json").read_text())
    assert (report["images"], report["patients"], report["seen_images_left_out"]) == (12, 6, 4)
    assert report["paired"]["labels"] == ["normal", "diabetic_retinopathy"]

    page = visit(tmp_path / "out/index.html")
    assert "✗ +100.0 points" in page.locator("tr", has_text="Diseased eyes").inner_text()
    assert "✓ +100.0 points" in page.locator("tr", has_text="Normal eyes").inner_text()
    labelled = [
        text.split("Labelled: ")[1].strip() for text in page.locator(".change").all_text_contents()
    ]
    assert labelled == ["Diabetic retinopathy"] * 6 + ["Normal"] * 6
    assert not overflows(page)


@pytest.mark.parametrize(
    ("source", "more", "words"),
    [
        ("empty", [], "--model twice"),
        ("empty", ["--model", "bundled"], "Give two that differ"),
        ("absent", ["--model", "TINY"], "does not exist"),
        ("empty", ["--model", "TINY"], "holds no photograph"),
        ("labels.csv", ["--model", "TINY", "--limit", "3"], "are for archives"),
    ],
)
def test_a_mistake_gets_one_line(tiny, tmp_path, capsys, source, more, words):
    (tmp_path / "empty").mkdir()
    (tmp_path / "labels.csv").write_text("image,patient_id,glaucoma\n")
    more = [tiny if word == "TINY" else word for word in more]
    place = [str(tmp_path / source), "--out", str(tmp_path / "out")]
    assert main(["compare", *place, "--model", "bundled", *more]) == 2
    assert words in capsys.readouterr().err
