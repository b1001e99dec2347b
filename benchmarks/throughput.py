"""Our whole default job beside the usual recipes: the same files and cores, in interleaved repeats."""

import argparse
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import SSLVNET, distinct_archive, run_command, show
from sslvnet.inference.runtimes.precision import CPU_MODES
from sslvnet.training.untrained import init_model

# Enough files for some 20 s of steady work each on two cores.
FILES = {
    "dataloader": 112,
    "ray_data": 112,
    "daft": 112,
    "tuned": 192,
    "paper": 448,
    "bundled": 896,
}


def paper_as_if_trained(folder: str) -> str:
    """A trained EfficientNet-B4 does not hold bf16, which an untrained one would be given."""
    bundle = init_model("paper", folder)
    fidelity = {mode: {"holds": mode.startswith("fp32")} for mode in CPU_MODES}
    return replace(bundle, fidelity=fidelity).save(folder, bundle.read_weights()).location


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="A folder for the sample archive.")
    parser.add_argument("--source", type=Path, help="Camera files to make the archive from.")
    parser.add_argument(
        "--paper", help="A trained `paper` bundle. Default: random weights, in the same precision."
    )
    parser.add_argument("--only", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--scale", type=int, default=1, help="Multiplies the file counts, for larger machines."
    )
    options = parser.parse_args()
    archive = options.work / "archive"
    distinct_archive(archive, max(FILES.values()) * options.scale, options.source)
    runs: dict[str, list[dict]] = {name: [] for name in options.only}
    with tempfile.TemporaryDirectory() as scratch:
        paper = options.paper or paper_as_if_trained(f"{scratch}/paper")
        for repeat in range(options.repeats):
            for name in options.only:
                files = FILES[name] * options.scale
                command = [sys.executable, "-m", "benchmarks.recipes", name, archive, files]
                if name in ("paper", "bundled"):
                    command = [
                        *SSLVNET,
                        "screen",
                        archive,
                        "--out",
                        f"{scratch}/{name}{repeat}",
                        "--limit",
                        files,
                        "--json",
                    ]
                    command += ["--model", paper] * (name == "paper")
                runs[name].append(run_command(command, poll=4))
                assert runs[name][-1]["screened"] == files
    for name, results in runs.items():
        rates = [run["images_per_second"] for run in results]
        show(
            name,
            images_per_second=statistics.median(rates),
            precision=results[0].get("precision", "its own"),
            each=[round(rate, 1) for rate in rates],
            start_up_s=statistics.median(
                run["wall"] - run["screened"] / run["images_per_second"] for run in results
            ),
            peak_mb=max(run["peak_mb"] for run in results),
        )


if __name__ == "__main__":
    main()
