"""The evaluation page."""

import json

from sslvnet.evaluation.jobs import EvaluateJob
from sslvnet.model.outputs import LABELS, title
from sslvnet.workflows.evaluate import evaluate
from tests.browser import overflows, pictures_load
from tests.helpers import write_archive


def evaluated(tiny, folder, labels):
    lines = [f"image,patient_id,{','.join(labels)}"]
    for n, uri in enumerate(write_archive(folder, 16)):
        marks = (int(n // 2 % max(len(labels), 2) == column) for column in range(len(labels)))
        lines.append(f"{uri},{n // 2},{','.join(map(str, marks))}")
    (folder / "<b>clinic.csv").write_text("\n".join(lines))
    evaluate(
        EvaluateJob(dataset=str(folder / "<b>clinic.csv"), out=str(folder / "out"), model=tiny)
    )
    return json.loads((folder / "out/metrics.json").read_text())


def test_one_label_gives_figures_for_that_label_alone(visit, tiny, tmp_path):
    report = evaluated(tiny, tmp_path, ["diabetic_retinopathy"])
    assert report["labels"] == ["diabetic_retinopathy"] and report["challenge"]["score"] is None
    page = visit(tmp_path / "out/index.html")
    assert "<b>clinic.csv" in page.inner_text("main")
    assert page.inner_text("#labels") == "Labels measured: Diabetic retinopathy."
    assert "Glaucoma" in page.inner_text(".alert")
    figures = " ".join(page.locator("h2, table, figure").all_inner_texts())
    assert not any(word in figures for word in ("Macro", "ODIR", "Glaucoma", "Metrics by label"))


def test_every_label_and_column_is_in_view(visit, tiny, tmp_path):
    report = evaluated(tiny, tmp_path, LABELS)
    page = visit(tmp_path / "out/index.html")
    text = page.inner_text("main")
    assert all(title(label) in text for label in LABELS) and "Diseased visits cleared" in text
    assert f"{report['challenge']['score']:.3f}" in page.inner_text("tr:has-text('ODIR')")
    assert page.locator(".alert").count() == 0 and all(pictures_load(page))
    for width in (1280, 1024, 768):
        page.set_viewport_size({"width": width, "height": 800})
        assert not overflows(page)
