"""How many visits each model would send to graders, by the worklist's own rules."""

import json
from collections import Counter
from typing import Any

from sslvnet.inference.prediction import Prediction
from sslvnet.results.run import now
from sslvnet.results.visits.decision import decide
from sslvnet.results.visits.grouping import Image, group_visits, patient_of
from sslvnet.results.visits.retakes import retakes_of
from sslvnet.results.visits.rules import Rules
from sslvnet.screening.row import Row
from sslvnet.screening.statuses import DECISIONS


class Workload:
    """One model's."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.moment = rules, now()
        self.images: list[Image] = []

    def add(self, row: Row, said: Prediction) -> None:
        """`said` is empty for a file that could not be read, which still holds its visit back."""
        image = Image(
            id=len(self.images),
            uri=row.uri,
            content_hash=row.content_hash,
            status=row.status,
            reason=row.reason or said.reason,
            site=row.site,
            issuer=row.issuer,
            patient_id=row.patient_id,
            visit_date=row.visit_date,
            eye=row.eye,
            field=row.field,
            eye_seen=said.eye_seen,
            decision=said.decision,
            labels=json.dumps(said.labels),
            risk=said.risk,
            dr_grade=said.dr_grade,
            camera=None,
            model_id="",
            run_id="",
            screened_at=self.moment,
            written_at=row.written_at or self.moment,
            overlay=None,
        )
        image.patient = patient_of(image)
        self.images.append(image)

    def visits(self) -> dict[str, Any]:
        groups = group_visits(self.images)
        visits = [decide(group, self.rules) for group in groups]
        return tally(Counter(visit.decision for visit in visits)) | {
            "urgent": sum(visit.urgency == "urgent" for visit in visits),
            "retakes": len(retakes_of(groups, visits, self.rules)),
        }


def tally(decisions: Counter[Any]) -> dict[str, int]:
    for_graders = decisions.total() - decisions["no_finding"]
    return {"for_graders": for_graders} | {name: decisions[name] for name in DECISIONS}
