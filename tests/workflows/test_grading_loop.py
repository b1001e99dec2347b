"""From a night to a sheet, verdicts, labels, a calibrated model and a second night."""

import json
from pathlib import Path

from sslvnet.cli.main import main
from sslvnet.evaluation.jobs import CalibrateJob
from sslvnet.report.status import page_is_behind
from sslvnet.results.record import Record
from sslvnet.workflows.calibrate import calibrate
from tests.grading import read_csv, write_csv
from tests.helpers import sql, write_dataset

PATIENTS = 48


def test_the_loop_closes(tmp_path, screen, real_models, capsys):
    def run(*arguments):
        capsys.readouterr()
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    out, archive = tmp_path / "out", Path(write_dataset(tmp_path, PATIENTS)).with_name("images")
    for number in range(2 * PATIENTS):
        name = f"{number // 2:04d}_{('left', 'right')[number % 2]}.jpg"
        (archive / f"{number}.jpg").rename(archive / name)
    first = screen(archive, out, model=real_models[0].location)

    work, labels = tmp_path / "work.csv", tmp_path / "labels.csv"
    assert run("verdicts", "sheet", out, "--to", work, "--sample", "100%")["visits"] == PATIENTS
    sick = {"verdict": "refer", "eye": "both", "findings": "Diabetic retinopathy"}
    lines = [
        line | (sick if int(line["patient_id"]) % 2 else {"verdict": "No finding"})
        for line in read_csv(work)
    ]
    run("verdicts", "import", out, write_csv(work, lines), "--grader", "Ann")
    assert run("results", "worklist", out, "--ungraded") == []
    assert not page_is_behind(Record(str(out)))
    agreement = run("verdicts", "agreement", out)
    assert agreement["overall"]["graded"] == PATIENTS

    assert run("verdicts", "labels", out, "--to", labels)["images"] == 2 * PATIENTS
    assert all(r["diabetic_retinopathy"] == str(int(r["patient_id"]) % 2) for r in read_csv(labels))
    job = CalibrateJob(
        dataset=str(labels),
        out=str(tmp_path / "new"),
        model=real_models[0].location,
        sensitivity=0.8,
    )
    calibrated = calibrate(job)
    assert "diabetic_retinopathy" in calibrated["labels_refitted"]

    second = screen(archive, out, model=calibrated["model"], rescreen=True)
    assert second["screened"] == 2 * PATIENTS and second["model_id"] != first["model_id"]
    visits = sql(out, "SELECT DISTINCT model_id, graded FROM worklist")
    assert visits == [{"model_id": calibrated["model_id"], "graded": 1}]
    assert run("verdicts", "agreement", out) == agreement
    (latest,) = run("verdicts", "agreement", out, "--latest")["by_model"]
    assert latest["model"] == calibrated["model_id"] and latest["sensitivity"] >= 0.8
