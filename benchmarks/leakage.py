"""How much duplicating rows before a split flatters a score. Never evaluate a real model this way.

One small classifier on frozen EfficientNet-B4 features, scored under a patient split and under
a row split of a table in which every image stands twice, as expanding Kaggle's full_df.csv gives.
"""

import argparse

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

from benchmarks.harness import show
from sslvnet.evaluation.metrics import headline
from sslvnet.imaging.reading import read_retina
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.model.backbones import CnnBranch
from sslvnet.training.inputs import split_dataset
from sslvnet.training.recipe import RECIPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("odir")
    parser.add_argument("--limit", type=int)
    options = parser.parse_args()
    dataset, split = split_dataset(options.odir, RECIPES["paper"], options.limit)
    cnn = (
        CnnBranch(ARCHITECTURES["paper"], pretrained=True)
        .eval()
        .to(memory_format=torch.channels_last)
    )
    pooled = []
    for uris in np.array_split(dataset.uris, len(dataset) // 8):
        pixels = np.array([read_retina(uri, 224).pixels for uri in uris])
        with torch.no_grad(), torch.autocast("cpu"):
            pooled.append(cnn(torch.from_numpy(pixels)).float().mean((2, 3)))
    features = scale(torch.cat(pooled).numpy())

    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(dataset)), 2))
    splits = {
        "by patient": (np.flatnonzero(split == "train"), np.flatnonzero(split == "test")),
        "rows duplicated first": (rows[: int(0.7 * len(rows))], rows[int(0.85 * len(rows)) :]),
    }
    for name, (train, test) in splits.items():
        model = MLPClassifier(256, max_iter=40, random_state=0).fit(
            features[train], dataset.targets[train]
        )
        figures = headline(dataset.targets[test], model.predict_proba(features[test]), 0.5)
        show(
            name,
            images=len(dataset),
            test_seen_in_training=float(np.isin(test, train).mean()),
            **figures,
        )


if __name__ == "__main__":
    main()
