"""A dataset's labels beside a model's predictions, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from sslvnet.datasets.dataset import Dataset
from sslvnet.errors import UserError
from sslvnet.inference.prediction import Prediction
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.triage import label_calls
from sslvnet.model.outputs import OperatingPoint


@dataclass(frozen=True)
class Scored:
    dataset: Dataset
    """The images that could be decoded."""
    labels: tuple[str, ...]
    """The model's, which name the columns of the next three arrays."""
    targets: np.ndarray
    """NaN also for labels that the model never learned."""
    probability: np.ndarray
    calls: np.ndarray
    """At the bundle's thresholds, for ungradable images too."""
    uncertainty: np.ndarray
    decisions: np.ndarray
    grades: np.ndarray
    referable: np.ndarray
    right_eye: np.ndarray
    """These three are NaN where the model gave no answer."""
    unreadable: dict[str, str | None]

    @staticmethod
    def of(dataset: Dataset, predictor: Predictor) -> "Scored":
        stream = tqdm(
            predictor.stream(list(dataset.uris)),
            "Scoring",
            len(dataset),
            unit=" images",
            disable=None,
        )
        everything = [prediction for prediction, _ in stream]
        return Scored.from_predictions(dataset, predictor.bundle.operating_point, everything)

    @staticmethod
    def from_predictions(
        dataset: Dataset, point: OperatingPoint, everything: Sequence[Prediction]
    ) -> "Scored":
        good = [p for p in everything if p.status == "screened"]
        if not good:
            raise UserError(
                f"No image can be decoded. The first is {everything[0].uri}: {everything[0].reason}."
            )
        dataset = dataset.take(np.array([p.status == "screened" for p in everything]))
        probability = np.array(
            [[p.probabilities.get(label, 0.0) for label in point.labels] for p in good]
        )
        return Scored(
            dataset=dataset,
            labels=point.labels,
            targets=np.where(point.learned, dataset.answers(point.labels), np.nan),
            probability=probability,
            calls=label_calls(point.thresholds, probability),
            uncertainty=np.array([p.uncertainty for p in good]),
            decisions=np.array([p.decision for p in good]),
            grades=np.array([p.dr_grade for p in good], float),
            referable=np.array([p.prob_referable_dr for p in good], float),
            right_eye=np.array([p.eye_seen and p.eye_seen == "right" for p in good], float),
            unreadable={p.uri: p.reason for p in everything if p.status != "screened"},
        )
