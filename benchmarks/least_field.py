"""Accuracy on labelled photographs that are shrunk to each size."""

import argparse
from collections import Counter

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.harness import show
from sslvnet import load_model
from sslvnet.datasets.dataset import load_dataset
from sslvnet.imaging.decode import decode
from sslvnet.imaging.quality import measure
from sslvnet.imaging.retina import crop_retina
from sslvnet.imaging.rules import LEAST_FIELD, MISLEADING
from sslvnet.io import storage
from sslvnet.model.outputs import LABELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="Validation patients, cropped to the retina.")
    parser.add_argument("--sides", type=int, nargs="+", default=[512, 384, 320, 256, 224, 192, 160])
    parser.add_argument("--model")
    options = parser.parse_args()
    predictor, dataset = load_model(options.model), load_dataset(options.dataset)
    size, targets = predictor.bundle.architecture.image_size, dataset.targets[:, : len(LABELS)]
    sick = targets[:, 1:].any(axis=1)
    for side in options.sides:
        found = []
        for uri in np.array_split(dataset.uris, len(dataset) // 32 + 1):
            whole = (decode(storage.read(each), each, side * 8).pixels for each in uri)
            shrunk = (cv2.resize(p, (side, side), interpolation=cv2.INTER_AREA) for p in whole)
            retinas = [crop_retina(pixels, size) for pixels in shrunk]
            # The rule that is being measured must not decide the outcome.
            measures = [measure(retina)._replace(field=LEAST_FIELD) for retina in retinas]
            found += predictor.score(np.array([retina.pixels for retina in retinas]), measures)
        scores = np.array([[p.probabilities[label] for label in LABELS] for p in found])
        decisions, aucs = (
            np.array([p.decision for p in found]),
            roc_auc_score(targets, scores, average=None),
        )
        show(
            f"{side} px",
            macro_auc=aucs.mean(),
            retinopathy_auc=aucs[1],
            sick=sick.sum(),
            referred=(decisions[sick] == "refer").sum(),
            cleared=(decisions[sick] == "no_finding").sum(),
            misleading=dict(Counter(p.reason for p in found if p.reason in MISLEADING)),
        )


if __name__ == "__main__":
    main()
