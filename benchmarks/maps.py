"""How often a map's peak lies on what it should show, by the masks of IDRiD's 81 segmented eyes.

A peak counts when it is within half a cell of the mask. `chance` is the share of the field that
is. IDRiD's eyes have retinopathy, and their glaucoma maps are drawn whether or not it is called.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import show
from sslvnet import load_model
from sslvnet.imaging.reading import read_retina
from sslvnet.imaging.retina import crop_retina

MASKS = {"glaucoma": ("OD",), "diabetic_retinopathy": ("MA", "HE", "EX", "SE")}
_MARK, _HALF_CELL = (0, 0, 255), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (33, 33))


def near_mask(photograph: Path, masks: list[Path], size: int) -> np.ndarray:
    """The masks are painted on the photograph, so that they are cropped as it is."""
    painted = cv2.imread(str(photograph), cv2.IMREAD_REDUCED_COLOR_4)[..., ::-1].copy()
    for path in masks:
        mask = cv2.dilate(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), np.ones((16, 16), np.uint8))
        painted[mask[::4, ::4] > 0] = _MARK
    marked = cv2.inRange(crop_retina(painted, size).pixels, (0, 0, 200), (60, 60, 255))
    return cv2.dilate(marked, _HALF_CELL) > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("idrid", type=Path, help="IDRiD's folder `A. Segmentation`.")
    parser.add_argument("--model")
    options = parser.parse_args()
    predictor = load_model(options.model)
    size = predictor.bundle.architecture.image_size
    for label, kinds in MASKS.items():
        hits, chances = [], []
        for photograph in sorted(options.idrid.rglob("IDRiD_*.jpg")):
            masks = [m for k in kinds for m in options.idrid.rglob(f"{photograph.stem}_{k}.tif")]
            near, pixels = (
                near_mask(photograph, masks, size),
                read_retina(str(photograph), size).pixels,
            )
            heat = cv2.resize(predictor.heat_map(pixels, label), (size, size))
            hits.append(near.flat[heat.argmax()])
            chances.append(near[pixels.any(axis=2)].mean())
        show(label, eyes=len(hits), peak_on_mask=np.mean(hits), chance=np.mean(chances))


if __name__ == "__main__":
    main()
