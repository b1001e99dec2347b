"""The paper's baselines and ablations, trained on one split and scored on its test patients."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from sslvnet.errors import UserError
from sslvnet.evaluation.ablation_tables import render_tables
from sslvnet.evaluation.bootstrap import with_intervals
from sslvnet.evaluation.calibration import cases_per_label, fit_outputs
from sslvnet.inference import triage
from sslvnet.io import storage
from sslvnet.model.network import SSLVNet
from sslvnet.model.outputs import OperatingPoint
from sslvnet.system.hardware import default_device
from sslvnet.training import workers
from sslvnet.training.classifier import Classifier
from sslvnet.training.examples import Examples
from sslvnet.training.plan import FinetunePlan
from sslvnet.training.pretrain import fit_backbones
from sslvnet.training.run_folder import CHECKPOINT
from sslvnet.training.start import Start

_PLAIN = {"lesion_attention": False, "lesion_graph": False, "transformer": False}
# name: (changes to the network, whether it starts from SSL)
VARIANTS: dict[str, tuple[dict[str, Any], bool]] = {
    "full": ({}, True),
    "cnn_only": (_PLAIN | {"vit": None}, False),
    "vit_only": (_PLAIN | {"cnn": None}, False),
    "plain_fusion": (_PLAIN, False),
    "no_lesion_attention": ({"lesion_attention": False}, True),
    "no_lesion_graph": ({"lesion_graph": False}, True),
    "no_vit": ({"vit": None}, True),
    "no_cnn": ({"cnn": None}, True),
    "no_ssl": ({}, False),
}


def ablate(plan: FinetunePlan) -> None:
    if plan.start.bundle or "test" not in plan.split:
        raise UserError(
            "An ablation needs test patients, and a pretraining run or nothing as --init."
        )
    run, recipe = plan.run, plan.job.full_recipe()
    with plan.examples() as examples:
        pretrained = plan.start
        if not pretrained.weights:
            rows = examples.rows("train")
            pretrained = Start(
                fit_backbones(plan.job, run.stage("pretrain"), examples.pixels, rows)[0]
            )
        for name, (changes, with_ssl) in VARIANTS.items():
            stage = run.stage(name)
            if not stage.has("result.json"):
                architecture = replace(plan.job.full_architecture(), **changes)
                network = (pretrained if with_ssl else Start()).network(architecture, recipe)
                classifier = Classifier(network, recipe, examples)
                result = {"best_epoch": classifier.fit(stage).best_epoch}
                result |= _score(classifier, examples, plan.dataset.groups())
                if workers.rank() == 0:
                    stage.write_json("result.json", result | {"cost": _cost(network)})
                    storage.filesystem(stage.location).rm_file(stage.path(CHECKPOINT))
            workers.wait_for_all()
        if workers.rank() == 0:
            results = {name: run.stage(name).read_json("result.json") for name in VARIANTS}
            storage.write(run.path("tables.md"), render_tables(results).encode())
            images = {name: len(examples.rows(name)) for name in ("train", "validation", "test")}
            run.write_json("ablation.json", {"images": images, "variants": results})


def _score(classifier: Classifier, examples: Examples, groups: np.ndarray) -> dict[str, Any]:
    validation, test = examples.rows("validation"), examples.rows("test")
    tuning, logits = (
        classifier.logits(classifier.objective, rows).numpy() for rows in (validation, test)
    )
    refit = cases_per_label(examples.targets[validation]) > 0
    point = fit_outputs(OperatingPoint.uncalibrated(), tuning, examples.targets[validation], refit)
    fitted = triage.label_calls(point.thresholds, triage.probabilities(point, logits))
    return {
        name: with_intervals(examples.targets[test], logits, calls, groups[test])
        for name, calls in (("at_0.5", logits >= 0), ("fitted", fitted))
    }


def _cost(network: SSLVNet) -> dict[str, Any]:
    """Table 5, in eager fp32 as the paper measures it."""
    device, size = default_device(), network.architecture.image_size
    pixels = torch.randint(0, 256, (4, size, size, 3), dtype=torch.uint8, device=device)
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    with torch.no_grad():
        trainable = sum(p.numel() for p in network.parameters() if p.requires_grad)
        with FlopCounterMode(display=False) as counter:
            network.eval().requires_grad_(False)(pixels[:1])
        seconds = []
        for _ in range(3):
            began = time.perf_counter()
            network(pixels).cpu()
            seconds.append((time.perf_counter() - began) / len(pixels))
    parameters = sum(p.numel() for p in network.parameters())
    return {
        "device": torch.cuda.get_device_name()
        if on_gpu
        else f"CPU, {torch.get_num_threads()} threads",
        "parameters_m": parameters / 1e6,
        "trainable_m": trainable / 1e6,
        "gmacs": counter.get_total_flops() / 2e9,
        "gflops": counter.get_total_flops() / 1e9,
        "size_mb": parameters * 4 / 2**20,
        "latency_ms": 1000 * min(seconds),
        "images_per_second": 1 / min(seconds),
        "peak_gpu_mb": torch.cuda.max_memory_allocated() / 2**20 if on_gpu else None,
    }


def ablation_summary(plan: FinetunePlan) -> dict[str, Any] | None:
    """None until the run has finished."""
    if not plan.run.has("ablation.json"):
        return None
    variants = plan.run.read_json("ablation.json")["variants"]
    scores = {
        name: (result["fitted"]["macro_f1"] or {}).get("value") for name, result in variants.items()
    }
    return {"tables": plan.run.path("tables.md"), "macro_f1": scores}
