"""`sslvnet screen` as a user runs it, alone or with its own Ray, and with things breaking."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from sslvnet import load_model
from sslvnet.cluster.pipeline import FEW_FILES
from sslvnet.io import storage
from sslvnet.results.record import Record
from tests import helpers
from tests.end_to_end.clusters import with_own_mount
from tests.helpers import (
    ROOT,
    SSLVNET,
    current,
    kill,
    named,
    parquet_rows,
    running,
    sql,
    sslvnet,
    summary,
    wait_for,
)

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
# Stands in for a codec's bugs: it makes the real decoder crash, hang or dawdle on marked files.
FAULTY_CODEC = """
import ctypes, sys, time
if "sslvnet.screening.decoder" in sys.orig_argv:
    import simplejpeg
    real = simplejpeg.decode_jpeg
    def decode(data, **options):
        if data.endswith(b"crash"):
            ctypes.string_at(0)
        time.sleep(600 if data.endswith(b"hang") else 0.1)
        return real(data, **options)
    simplejpeg.decode_jpeg = decode
"""


@pytest.fixture
def faulty(tmp_path):
    storage.write(f"{tmp_path}/site/sitecustomize.py", FAULTY_CODEC.encode())
    return os.environ | {"PYTHONPATH": str(tmp_path / "site")}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def parts(out):
    return len(Record(str(out)).results.numbers())


def traced(folder, *arguments):
    """A command whose sockets are noted, and its environment: a new user's, with no settings
    and none of the variables that switch telemetry off in CI."""
    strace = helpers.needs(shutil.which("strace"), "strace")
    (folder / "home").mkdir()
    trace = [strace, "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto"]
    command = [*trace, "-o", folder / "trace", *SSLVNET, *arguments]
    return command, {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}


def addresses(folder):
    pattern = r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"'
    return set(re.findall(pattern, (folder / "trace").read_text()))


def noise(stderr):
    return [line for line in stderr.splitlines() if line and "Screening" not in line]


def test_the_demo_screens_with_the_bundled_model_and_stays_on_loopback(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/demo_archive.py", tmp_path / "a"], check=True)
    command, plain = traced(tmp_path, "screen", tmp_path / "a", "--out", tmp_path / "out", "--json")
    done = subprocess.run(command, env=plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [json.loads(done.stdout)[name] for name in ("screened", "failed", "skipped")] == [
        9,
        1,
        1,
    ]
    assert noise(done.stderr) == [] and addresses(tmp_path) <= LOOPBACK
    rows = current(tmp_path / "out")
    assert "diabetic_retinopathy" in rows["102_left.jpg"]["labels"]
    assert os.path.exists(rows["102_left.jpg"]["gradcam_diabetic_retinopathy"])
    assert [rows[name]["decision"] for name in ("cat.jpg", "103_right.jpg")] == ["ungradable"] * 2
    assert rows["cat.jpg"]["retina"] is None


def test_a_crashing_file_a_hanging_file_and_a_killed_actor_lose_nothing_on_loopback(
    tmp_path, tiny, faulty
):
    uris = helpers.write_archive(tmp_path / "a", 100)
    for fault in ("crash", "hang"):
        storage.write(f"{tmp_path}/a/{fault}.jpg", storage.read(uris[0]) + fault.encode())
    out = tmp_path / "out"
    arguments = [
        "screen",
        tmp_path / "a",
        "--out",
        out,
        "--model",
        tiny,
        "--decode-seconds",
        3,
        "--commit-seconds",
        0.2,
    ]
    command, plain = traced(tmp_path, *arguments)
    plain["PYTHONPATH"], log = faulty["PYTHONPATH"], tmp_path / "log"
    with log.open("w") as stderr, running(command, env=plain, stderr=stderr) as driver:
        wait_for(lambda: parts(out))
        kill(named(driver, "ScreenRetinas")[:1])
        assert "Another run" in sslvnet(*arguments, code=4).stderr
        assert driver.wait(300) == 0, log.read_text()
    assert [line for line in noise(log.read_text()) if "will be retried" not in line] == []
    assert "127.0.0.1" in addresses(tmp_path) <= LOOPBACK
    reasons = {
        storage.name_of(row["uri"]): row["reason"]
        for row in parquet_rows(out)
        if row["status"] != "screened"
    }
    assert reasons == {"crash.jpg": "decoder_crash", "hang.jpg": "decoder_timeout"}
    assert len(parquet_rows(out)) == len(current(out)) == 102


def test_twenty_kills_leave_the_results_of_an_undisturbed_run(tmp_path, tiny, faulty):
    uris, out, moments = (
        helpers.write_archive(tmp_path / "a", 300),
        tmp_path / "out",
        random.Random(0),
    )
    arguments = ["screen", tmp_path / "a", "--out", out, "--model", tiny, "--commit-seconds", 0.01]
    for attempt in range(20):
        # The first four start Ray. The rest are small nights, which do without.
        before, on_ray = parts(out), attempt < 4
        limit = [] if on_ray else ["--limit", FEW_FILES]
        with running(
            [*SSLVNET, *arguments, *limit], env=faulty, stderr=subprocess.DEVNULL
        ) as driver:
            # Alternately while starting up, and in among the commits.
            if attempt % 2:
                wait_for(lambda before=before: parts(out) > before)
            time.sleep(moments.uniform(0, 0.08 if attempt % 2 else 4 if on_ray else 1.5))
            everyone = helpers.family(driver)
            assert driver.poll() is None
            if attempt in (1, 5):
                # The driver alone: whatever could still write must end by itself.
                workers = named(driver, "ScreenRetinas") + named(driver, "screening.decoder")
                driver.kill()
                assert workers and wait_for(
                    lambda workers=workers: all(map(has_ended, workers)), 30
                )
            kill(everyone)
    assert summary(*arguments)["outcome"] == "clean"

    assert all(re.fullmatch(r"part-\d+\.parquet", name) for name in os.listdir(out / "results"))
    undisturbed = {p.uri: p.probabilities["other"] for p in load_model(tiny).predict(uris)}
    for rows in (parquet_rows(out), sql(out, "SELECT * FROM results")):
        assert len(rows) == len(uris)
        assert {row["uri"]: row["prob_other"] for row in rows} == pytest.approx(
            undisturbed, abs=1e-5
        )
        assert all(storage.read(row["gradcam_other"]).endswith(b"\xff\xd9") for row in rows)
    assert [visit["images"] for visit in sql(out, "SELECT * FROM worklist")] == [2] * 150
    assert {run["outcome"] for run in sql(out, "SELECT * FROM runs")} == {"interrupted", "clean"}


def test_sigterm_commits_and_says_what_is_left(tmp_path, tiny, faulty):
    helpers.write_archive(tmp_path / "a", 200)
    command = [
        *SSLVNET,
        "screen",
        tmp_path / "a",
        "--out",
        tmp_path / "out",
        "--model",
        tiny,
        "--commit-seconds",
        0.2,
        "--json",
    ]
    with running(command, env=faulty, stdout=subprocess.PIPE) as driver:
        wait_for(lambda: parts(tmp_path / "out"))
        driver.send_signal(signal.SIGTERM)
        night = json.loads(driver.communicate(timeout=120)[0])
    assert driver.returncode == 3 and night["pending"] > 0
    assert night["screened"] == 200 - night["pending"] == len(current(tmp_path / "out"))


def test_sigterm_ends_a_run_whose_workers_all_hang(tmp_path, tiny, faulty):
    for uri in helpers.write_archive(tmp_path / "a", FEW_FILES + 1):
        storage.write(uri, storage.read(uri) + b"hang", durable=False)
    command = [*SSLVNET, "screen", tmp_path / "a", "--out", tmp_path / "out", "--model", tiny]
    with running(command, env=faulty, stderr=subprocess.PIPE, text=True) as driver:
        wait_for(lambda: named(driver, "screening.decoder"))
        everyone = helpers.family(driver)
        driver.send_signal(signal.SIGTERM)
        said = noise(driver.communicate(timeout=120)[1])
        kill(everyone)
    assert driver.returncode == 3
    assert said == [f"sslvnet: stopped: by SIGTERM, with {FEW_FILES + 1} files pending"]


@pytest.mark.parametrize("files", [6, FEW_FILES + 2])
def test_a_full_disk_is_a_clear_error_and_the_next_run_recovers(tmp_path, tiny, screen, files):
    helpers.write_archive(tmp_path / "a", files)
    (tmp_path / "out/gradcam").mkdir(parents=True)
    small = with_own_mount(tmp_path / "out/gradcam")
    command = [
        *small,
        *SSLVNET,
        "screen",
        tmp_path / "a",
        "--out",
        tmp_path / "out",
        "--model",
        tiny,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (
        done.returncode == 1
        and "No space left on device" in done.stderr
        and "Traceback" not in done.stderr
    )
    assert screen(tmp_path / "a", tmp_path / "out")["screened"] == files
