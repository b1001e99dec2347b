"""Reports a second, and peak memory, of the DICOM SR and FHIR exports."""

import argparse
import random
import time
import tracemalloc
from datetime import date
from pathlib import Path
from typing import Any

from benchmarks.harness import show
from sslvnet.model.outputs import DISEASES
from sslvnet.results.exports.fhir import export_fhir
from sslvnet.results.exports.sr import export_sr
from sslvnet.results.sql.database import open_results
from sslvnet.results.sql.queries import Filters
from tests.forms import PHOTOGRAPH
from tests.rows import commit, row


def _photograph(number: int, rng: random.Random) -> dict[str, Any]:
    """Two a visit. Two in five are referred, with up to three findings."""
    study, decision = (
        f"2.25.{10**30 + number // 2}",
        rng.choice(["refer", "no_finding"] * 2 + ["review"]),
    )
    stated = {"study_uid": study, "series_uid": f"{study}.1", "sop_uid": f"{study}.1.{number}"}
    stated |= {"sop_class_uid": PHOTOGRAPH, "accession": f"A{number // 2}", "issuer": "NORTH"}
    found: dict[str, Any] = {
        "risk": rng.random(),
        "dr_grade": rng.randrange(5),
        "visit_date": date(2026, 3, 14),
    }
    if decision == "refer":
        found["labels"] = rng.sample(DISEASES, rng.randint(1, 3))
    return row(
        str(number), decision, str(number // 2), ("left", "right")[number % 2], **stated, **found
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--visits", type=int, default=50_000)
    parser.add_argument("--sr-visits", type=int, default=2000)
    parser.add_argument("--db")
    options = parser.parse_args()
    out, rng = options.work / f"out-{options.visits}", random.Random(0)
    if not out.exists():
        commit(out, options.db, [_photograph(n, rng) for n in range(2 * options.visits)])
    database = open_results(str(out), options.db)
    for name, export, limit in (("sr", export_sr, options.sr_visits), ("fhir", export_fhir, None)):
        began, used = time.perf_counter(), time.process_time()
        written = export(database, Filters(limit=limit), str(options.work / name)).written
        wall, cpu = time.perf_counter() - began, time.process_time() - used
        show(name, reports=written, a_second=written / wall, a_cpu_second=written / cpu)
    for limit in (options.visits // 2, options.visits):
        tracemalloc.start()
        export_fhir(database, Filters(limit=limit), str(options.work / "fhir"))
        show("fhir", reports=limit, python_peak_mb=tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()


if __name__ == "__main__":
    main()
