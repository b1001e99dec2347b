"""Sample files, processes and readers that tests share."""

import io
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import psutil
import pyarrow.dataset
import pytest
import skimage.data
import sqlalchemy as sa
from PIL import Image

from sslvnet.io import storage
from sslvnet.results.record import Record
from sslvnet.results.sql.database import Database

ROOT = Path(__file__).parents[1]
SSLVNET = [sys.executable, "-m", "sslvnet"]


def needs(found, what):
    """Skip without a service or program, except where every one must be present."""
    if not found:
        (pytest.fail if os.environ.get("SSLVNET_TEST_ALL") else pytest.skip)(f"needs {what}")
    return found


@cache
def retina(side=700):
    return cv2.resize(skimage.data.retina(), (side, side), interpolation=cv2.INTER_AREA)


def encode(pixels, kind="JPEG", **options):
    buffer = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(buffer, kind, **({"quality": 92} if kind == "JPEG" else {}) | options)
    return buffer.getvalue()


def variant(number, side=320):
    """The sample retina, turned so that each number gives other pixels."""
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), 7.3 * number, 1)
    return cv2.warpAffine(retina(side), turn, (side, side), flags=cv2.INTER_CUBIC)


def write_archive(folder, count, start=0):
    """Both eyes of count / 2 patients. Returns the URIs."""
    uris = [
        f"{folder}/{n // 2}_{('left', 'right')[n % 2]}.jpg" for n in range(start, start + count)
    ]
    for number, uri in enumerate(uris, start):
        storage.write(uri, encode(variant(number)), durable=False)
    return uris


def write_dataset(folder, patients):
    """A label table that a model can learn: every other patient has bright spots."""
    lines = ["image,patient_id,normal,diabetic_retinopathy"]
    for number in range(2 * patients):
        patient, pixels, rng = number // 2, variant(number, 256), np.random.default_rng(number)
        for centre in rng.integers(60, 196, (12 * (patient % 2), 2)).tolist():
            cv2.circle(pixels, centre, 9, (250, 240, 120), -1)
        storage.write(f"{folder}/images/{number}.jpg", encode(pixels), durable=False)
        lines.append(f"images/{number}.jpg,{patient:04d},{1 - patient % 2},{patient % 2}")
    storage.write(f"{folder}/labels.csv", "\n".join(lines).encode())
    return f"{folder}/labels.csv"


def sslvnet(*arguments, code=0, **options):
    done = subprocess.run(
        [*SSLVNET, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def summary(*arguments, **options):
    return json.loads(sslvnet(*arguments, "--json", **options).stdout)


def parquet_rows(out):
    """The results as a plain pyarrow user reads them."""
    folder = f"{out}/results"
    files = None if storage.is_local(folder) else storage.filesystem(folder)
    return (
        pyarrow.dataset.dataset(folder.removeprefix("s3://"), filesystem=files)
        .to_table()
        .to_pylist()
    )


def sql(out, query, db=None):
    """Rows as they stand in the database, with no catching up."""
    database = Database(Record(str(out)), db)
    with database.connect() as connection:
        rows = [dict(row) for row in connection.execute(sa.text(query)).mappings()]
    database.engine.dispose()
    return rows


def current(out, db=None):
    """Current results by file name."""
    return {
        storage.name_of(row["uri"]): row for row in sql(out, "SELECT * FROM current_results", db)
    }


def forget_s3_clients():
    storage._filesystem.cache_clear()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=240):
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "timed out"
        time.sleep(0.1)
    return found


def family(process):
    """A process that a test started, and everything below it."""
    try:
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def named(process, text):
    found = []
    for member in family(process):
        try:
            found += [member] * (text in " ".join(member.cmdline()))
        except psutil.Error:
            continue
    return found


def kill(members):
    for member in members:
        try:
            member.kill()
        except psutil.NoSuchProcess:
            continue


@contextmanager
def running(command, **options):
    process = subprocess.Popen(list(map(str, command)), **{"stdout": subprocess.DEVNULL} | options)
    try:
        yield process
    finally:
        if process.poll() is None:
            kill(family(process))
        process.wait()
