"""Stratified splits that keep a patient, and identical images, on one side."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SPLITS = ("train", "validation", "test")
NEW = len(SPLITS)


def group_images(patients: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """A group number per image. Images that share a patient or their pixels share a group."""
    patient = np.unique(patients, return_inverse=True)[1]
    content = np.unique(hashes, return_inverse=True)[1] + patient.max() + 1
    nodes = content.max() + 1
    links = coo_array((np.ones(len(patient)), (patient, content)), shape=(nodes, nodes))
    return connected_components(links, directed=False)[1][patient]


def split_groups(
    groups: np.ndarray,
    targets: np.ndarray,
    shares: Sequence[float],
    seed: int,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """A name from `SPLITS` per image. Each group is stratified by its rarest label.

    `earlier` holds each image's place in `SPLITS` in earlier runs, or `NEW`. A group keeps its
    side, and if its images had several, takes the first of them.
    """
    has_label = np.zeros((groups.max() + 1, targets.shape[1]), bool)
    np.logical_or.at(has_label, groups, targets == 1)
    rarity = np.where(has_label, has_label.sum(axis=0), np.inf)
    strata = np.where(has_label.any(axis=1), rarity.argmin(axis=1), -1)

    # Deal the groups out, stratum after stratum, to the split that is furthest behind its share.
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    side = np.full(len(strata), NEW)
    np.minimum.at(side, groups, NEW if earlier is None else earlier)
    dealt = np.bincount(side, minlength=NEW + 1)[:NEW]
    for group in shuffled[np.argsort(strata[shuffled], kind="stable")]:
        if side[group] == NEW:
            side[group] = np.argmax(np.multiply(shares, dealt.sum() + 1) - dealt)
            dealt[side[group]] += 1
    return np.array(SPLITS)[side[groups]]
