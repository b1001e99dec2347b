"""The model card's figures that `sslvnet evaluate` does not give."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import show
from sslvnet import load_model
from sslvnet.evaluation.fidelity import compare
from sslvnet.evaluation.unseen import load_unseen
from sslvnet.imaging.quality import measure
from sslvnet.imaging.reading import read_retina
from sslvnet.imaging.retina import crop_retina, load_retina
from sslvnet.inference import triage
from sslvnet.inference.prediction import Prediction
from sslvnet.inference.predictor import Predictor
from sslvnet.inference.runtimes.precision import REFERENCE


def _half(pixels: np.ndarray, axis: int, colour: tuple[int, int, int]) -> np.ndarray:
    hidden = (np.indices(pixels.shape[:2])[axis] < len(pixels) / 2)[..., None] & pixels.any(
        axis=2, keepdims=True
    )
    return np.where(hidden, np.array(colour, np.uint8), pixels)


SPOILERS = {
    "darkened to 15%": lambda x: cv2.multiply(x, (0.15,) * 3),
    "blurred by 1% of the width": lambda x: cv2.GaussianBlur(x, (0, 0), len(x) / 100),
    "overexposed 3.5 times": lambda x: cv2.multiply(x, (3.5,) * 3),
    "top half black": lambda x: _half(x, 0, (0, 0, 0)),
    "left half skin": lambda x: _half(x, 1, (190, 130, 100)),
}


def score(predictor: Predictor, pictures: list[np.ndarray]) -> list[Prediction]:
    retinas = [
        crop_retina(picture, predictor.bundle.architecture.image_size) for picture in pictures
    ]
    return predictor.score(np.array([r.pixels for r in retinas]), list(map(measure, retinas)))


def masking(predictor: Predictor, pixels: np.ndarray, predictions: list[Prediction]) -> None:
    """Blur away a square of a fifth of the side: the hottest, then a random one inside the field."""
    rng, side, drops = np.random.default_rng(0), pixels.shape[1], []
    found = [
        (image, p, label)
        for image, p in zip(pixels, predictions, strict=True)
        for label in p.gradcam
    ]
    for image, prediction, label in found[:150]:
        heat = cv2.blur(cv2.resize(prediction.gradcam[label], (side, side)), (side // 5, side // 5))
        smooth, masked = cv2.blur(image, (side // 6, side // 6)), []
        for centre in (
            np.unravel_index(heat.argmax(), heat.shape),
            rng.integers(side // 5, side - side // 5, 2),
        ):
            square = (np.abs(np.indices((side, side)).T - centre).max(axis=2) < side // 10).T
            masked.append(np.where((square & image.any(axis=2))[..., None], smooth, image))
        after = triage.probabilities(
            predictor.bundle.operating_point, predictor.outputs(masked).logits
        )
        drops.append(
            prediction.probabilities[label]
            - after[:, predictor.bundle.operating_point.labels.index(label)]
        )
    hottest, random = np.array(drops).T
    show(
        "masking",
        findings=len(drops),
        hottest_drop=hottest.mean(),
        random_drop=random.mean(),
        hottest_wins=(hottest > random).mean(),
    )


def twins(predictor: Predictor, camera: Path, preprocessed: Path) -> None:
    names = [path.name for path in sorted(camera.iterdir()) if (preprocessed / path.name).exists()]
    a, b = (
        np.array(
            [list(p.probabilities.values()) for p in predictor.predict([folder / n for n in names])]
        )
        for folder in (camera, preprocessed)
    )
    show("twins", pairs=len(names), mean_difference=np.abs(a - b).mean())


def resaving(predictor: Predictor, camera: Path) -> None:
    """Each camera file's pixels as PNG, against the same saved as JPEG of quality 92."""
    point, size, changes = (
        predictor.bundle.operating_point,
        predictor.bundle.architecture.image_size,
        [],
    )
    for path in sorted(camera.iterdir()):
        pixels = np.asarray(cv2.imread(str(path)))
        forms = (
            (".png", (cv2.IMWRITE_PNG_COMPRESSION, 0)),
            (".jpg", (cv2.IMWRITE_JPEG_QUALITY, 92)),
        )
        pair = (
            load_retina(cv2.imencode(kind, pixels, how)[1].tobytes(), kind, size).pixels
            for kind, how in forms
        )
        clean, saved = triage.probabilities(point, predictor.outputs(pair).logits)
        changes.append(np.abs(clean - saved).max())
    over = int(np.greater(changes, 0.05).sum())
    show(
        "JPEG 92",
        photographs=len(changes),
        median=np.median(changes),
        largest=max(changes),
        over_5_points=over,
    )


def non_fundus(predictor: Predictor, folder: Path) -> None:
    pictures = [
        np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) for path in sorted(folder.iterdir())
    ]
    disc = np.hypot(*np.mgrid[-299.5:300, -299.5:300])[..., None] < 295
    for name, group in (
        ("as they are", pictures),
        ("cropped round", [cv2.resize(p, (600, 600)) * disc for p in pictures]),
    ):
        decisions = [prediction.decision for prediction in score(predictor, group)]
        show(
            f"non-fundus, {name}",
            pictures=len(group),
            ungradable=decisions.count("ungradable"),
            cleared=decisions.count("no_finding"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("odir", type=Path)
    parser.add_argument("--model")
    parser.add_argument(
        "--camera", type=Path, help="Full-size ODIR files that have preprocessed twins."
    )
    parser.add_argument("--non-fundus", type=Path, help="Pictures that the gate was not tuned on.")
    parser.add_argument("--fidelity-only", type=int, metavar="IMAGES")
    options = parser.parse_args()
    predictor = load_model(options.model)
    bundle = predictor.bundle
    test = load_unseen(str(options.odir), bundle)[0]
    test = test.take(np.random.default_rng(0).permutation(len(test))[: options.fidelity_only])
    retinas = [read_retina(uri, bundle.architecture.image_size) for uri in test.uris]
    pixels = np.array([retina.pixels for retina in retinas])
    exact = Predictor(bundle, mode=REFERENCE).outputs(pixels).logits
    show(
        f"fidelity of {predictor.mode}",
        **compare(bundle.operating_point, exact, predictor.outputs(pixels).logits, test.targets),
    )
    if options.fidelity_only:
        return
    predictions = predictor.score(pixels, list(map(measure, retinas)))
    masking(predictor, pixels, predictions)
    cleared = [
        image for image, p in zip(pixels, predictions, strict=True) if p.decision == "no_finding"
    ][:60]
    for name, spoil in SPOILERS.items():
        decisions = [
            prediction.decision for prediction in score(predictor, list(map(spoil, cleared)))
        ]
        show(
            name,
            cleared_before=len(cleared),
            cleared_after=decisions.count("no_finding"),
            ungradable=decisions.count("ungradable"),
        )
    if options.camera:
        twins(predictor, options.camera, options.odir / "preprocessed_images")
        resaving(predictor, options.camera)
    if options.non_fundus:
        non_fundus(predictor, options.non_fundus)


if __name__ == "__main__":
    main()
