"""How often a map's peak lies on what it should show, within half a cell.

Retinopathy maps are held against the lesion masks of IDRiD's 81 segmented eyes. Those eyes have no
known glaucoma, so glaucoma maps come from ODIR's unseen and validation eyes in which the model finds it.
There the disc is taken to be the brightest blob, a rule that is checked on IDRiD's disc masks.
`chance` is the share of the field that would count.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import show
from sslvnet import load_model
from sslvnet.datasets.dataset import load_dataset
from sslvnet.imaging.reading import read_retina
from sslvnet.imaging.retina import crop_retina
from sslvnet.inference.predictor import Predictor

_LESIONS = ("MA", "HE", "EX", "SE")
_DISC_RADIUS = 0.075
"""As a share of the field's width."""
_MARK, _HALF_CELL = (0, 0, 255), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (33, 33))


def near_mask(photograph: Path, masks: list[Path], size: int) -> np.ndarray:
    """The masks are painted on the photograph, so that they are cropped as it is."""
    painted = np.asarray(cv2.imread(str(photograph), cv2.IMREAD_REDUCED_COLOR_4))[..., ::-1].copy()
    for path in masks:
        mask = cv2.dilate(
            np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)), np.ones((16, 16), np.uint8)
        )
        painted[mask[::4, ::4] > 0] = _MARK
    marked = cv2.inRange(crop_retina(painted, size).pixels, (0, 0, 200), (60, 60, 255))
    return cv2.dilate(marked, _HALF_CELL) > 0


def brightest_blob(pixels: np.ndarray) -> tuple[int, int]:
    """The (x, y) of the disc-sized patch that most outshines its surroundings."""
    inside, size = pixels.any(axis=2).astype(np.float32), len(pixels)
    light = pixels[..., 0].astype(np.float32) + pixels[..., 1]
    near, far = (
        cv2.blur(light, (side, side)) / (cv2.blur(inside, (side, side)) + 0.05)
        for side in (size // 10, size // 4)
    )
    x, y = cv2.minMaxLoc((near - far) * inside)[3]
    return x, y


def peak(heat: np.ndarray, size: int) -> tuple[int, int]:
    x, y = cv2.minMaxLoc(cv2.resize(heat, (size, size)))[3]
    return x, y


def on_idrid(predictor: Predictor, folder: Path) -> None:
    size, rows = predictor.bundle.architecture.image_size, []
    for photograph in sorted(folder.rglob("IDRiD_*.jpg")):
        pixels = read_retina(str(photograph), size).pixels
        lesions, disc = (
            near_mask(
                photograph,
                [m for k in kinds for m in folder.rglob(f"{photograph.stem}_{k}.tif")],
                size,
            ).T
            for kinds in (_LESIONS, ("OD",))
        )
        retinopathy, glaucoma = (
            peak(predictor.heat_map(pixels, label), size)
            for label in ("diabetic_retinopathy", "glaucoma")
        )
        chance = lesions.T[pixels.any(axis=2)].mean()
        rows.append((lesions[retinopathy], chance, disc[glaucoma], disc[brightest_blob(pixels)]))
    names = ("retinopathy_on_lesion", "chance", "glaucoma_on_disc", "blob_on_disc")
    show("IDRiD", eyes=len(rows), **dict(zip(names, np.mean(rows, axis=0), strict=True)))


def on_odir(predictor: Predictor, folder: Path) -> None:
    bundle, odir = predictor.bundle, load_dataset(str(folder))
    trained_on = odir.shares_patient_with({*bundle.seen} - {*bundle.held_out.get("validation", ())})
    uris, hits = odir.uris[~trained_on & (odir.answers(["glaucoma"])[:, 0] == 1)], []
    size = bundle.architecture.image_size
    reach = _DISC_RADIUS * size + len(_HALF_CELL) // 2
    for prediction, retina in predictor.stream(list(uris)):
        if retina and "glaucoma" in prediction.gradcam:
            offset = np.subtract(
                peak(prediction.gradcam["glaucoma"], size), brightest_blob(retina.pixels)
            )
            hits.append(np.hypot(*offset) <= reach)
    show("ODIR", glaucoma_found=len(hits), on_disc=np.mean(hits), chance=(2 * reach / size) ** 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("odir", type=Path)
    parser.add_argument("idrid", type=Path, help="IDRiD's folder `A. Segmentation`.")
    parser.add_argument("--model")
    options = parser.parse_args()
    predictor = load_model(options.model)
    on_odir(predictor, options.odir)
    on_idrid(predictor, options.idrid)


if __name__ == "__main__":
    main()
