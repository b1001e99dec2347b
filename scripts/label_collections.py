"""Write `sslvnet.csv` into the checkouts of the four collections that the model card credits.

    python scripts/label_collections.py data     # holds vietai/, jsiec/, hygd/ and idrid/

The diagnoses are their makers'. How they map to this project's labels is model-labelled. A label
that a collection does not settle is left unknown.
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

from sslvnet.model.outputs import LABELS, ODIR_CODES

Labelled = Iterator[tuple[Path, dict[str, object]]]

# By JSIEC's class number: the codes of the labels that are present, and of those that are unknown.
_JSIEC = {
    "0.0": ("N", ""),
    "0.1": ("", "NOM"),
    "0.2": ("", "NGO"),
    "0.3": ("D", ""),
    "1.0": ("D", "H"),
    "1.1": ("D", "HO"),
    "6": ("", "AO"),
    "9": ("M", "OG"),
    "10.0": ("G", ""),
    "10.1": ("O", "G"),
    "11": ("H", "DO"),
    "20": ("", "DOA"),
    "21": ("O", "A"),
    "22": ("", "DOH"),
    "27": ("O", "D"),
    "29.0": ("", "NDGCAHMO"),
    "29.1": ("", "DGCAHMO"),
    **dict.fromkeys(("2.0", "2.1", "12", "23"), ("O", "H")),
    **dict.fromkeys(("25", "26"), ("", "DO")),
}
_JSIEC_GRADES = {"0.3": "1", "1.0": "2", "1.1": "3+"}


def _rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def vietai(top: Path) -> Labelled:
    for row in _rows(top / "data/train/train.csv"):
        found = {name for name, value in row.items() if value == "1"}
        # Its normal eyes come from another collection, with other terms.
        if "normal" not in found:
            labels: dict[str, object] = {
                "normal": 0 if found - {"opacity"} else None,
                "diabetic_retinopathy": row["diabetic retinopathy"],
                "glaucoma": row["glaucoma"],
                "cataract": None if "opacity" in found else 0,
                "amd": row["macular degeneration"],
                "other": 1 if "retinal vascular occlusion" in found else None,
            }
            yield top / "data/train/train" / row["filename"], labels


def jsiec(top: Path) -> Labelled:
    for image in sorted(top.glob("dataset/*/*")):
        number = ".".join(part for part in image.parent.name.split(".")[:2] if part.isdigit())
        present, unknown = _JSIEC.get(number, ("O", ""))
        codes = zip(LABELS, ODIR_CODES, strict=True)
        labels = {label: int(code in present) for label, code in codes if code not in unknown}
        yield image, {**labels, "dr_grade": _JSIEC_GRADES.get(number)}


def hygd(top: Path) -> Labelled:
    for row in _rows(top / "Labels.csv"):
        labels: dict[str, object] = {"glaucoma": 0}
        if row["Label"] == "GON+":
            labels = {"glaucoma": 1, "normal": 0}
        yield top / "Images" / row["Image Name"], labels


def idrid(top: Path) -> Labelled:
    top = top / "dataset/B. Disease Grading"
    tables, folders = (sorted(top.glob(f"{part}*/*")) for part in ("2", "1"))
    for table, folder in zip(tables, folders, strict=True):
        for row in _rows(table):
            grade = int(row["Retinopathy grade"])
            labels: dict[str, object] = {"dr_grade": grade, "normal": 0 if grade else None}
            yield folder / f"{row['Image name']}.jpg", labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for collection in (vietai, jsiec, hygd, idrid):
        top = data / collection.__name__
        # Each collection serves for training alone, so it needs no patient's id.
        rows = [
            {"image": image.relative_to(top).as_posix(), "patient_id": number, **labels}
            for number, (image, labels) in enumerate(collection(top))
        ]
        with (top / "sslvnet.csv").open("w", encoding="utf-8", newline="") as lines:
            table = csv.DictWriter(lines, ("image", "patient_id", *LABELS, "dr_grade"))
            table.writeheader()
            table.writerows(rows)
        print(f"{top / 'sslvnet.csv'}: {len(rows)} images")


if __name__ == "__main__":
    main()
