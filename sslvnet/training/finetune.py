"""Supervised training. `plan_finetuning` runs once, then `finetune` on every worker."""

from dataclasses import asdict, replace
from typing import Any

from sslvnet.datasets.splits import SPLITS
from sslvnet.model.bundle import holds_bundle, read_bundle
from sslvnet.training import workers
from sslvnet.training.classifier import Classifier
from sslvnet.training.finish import finish
from sslvnet.training.plan import FinetunePlan, plan_finetuning

__all__ = ["finetune", "finetuning_summary", "plan_finetuning"]


def finetune(plan: FinetunePlan) -> None:
    recipe = plan.recipe
    network = plan.start.network(plan.job.full_architecture(), recipe, plan.point.names)
    with plan.examples() as examples:
        classifier = Classifier(network, recipe, examples)
        progress = classifier.fit(plan.run)
        figures = progress.history[progress.best_epoch - 1]
        if recipe.init_share:
            plan.start.mix_into(network, plan.point.names, recipe.init_share)
            figures = figures | classifier.validate(classifier.objective)
        if workers.rank() == 0:
            bundle, weights = finish(network, examples, plan)
            positives = (examples.targets[examples.rows("train")] == 1).sum(axis=0)
            training = {
                "dataset": "ODIR-5K" if plan.dataset.is_odir else "label table",
                "collections": [{"images": len(d), "weight": w} for d, w in plan.collections],
                "images": {name: len(examples.rows(name)) for name in SPLITS},
                "training_cases": dict(zip(examples.outputs, positives.tolist(), strict=True)),
                "recipe": asdict(recipe),
                "init": plan.start.fingerprint,
                "kept_from_init": plan.kept,
                "teachers": [teacher.bundle.model_id for teacher in plan.teachers],
                "history": progress.history,
                "best_epoch": progress.best_epoch,
                "validation": figures,
            }
            replace(
                bundle,
                training=training,
                seen=plan.sides.keys("train", "validation"),
                held_out={side: plan.sides.keys(side) for side in SPLITS[1:]},
            ).save(plan.run.path("model"), weights)


def finetuning_summary(plan: FinetunePlan) -> dict[str, Any] | None:
    """None until the run has finished."""
    if not holds_bundle(plan.run.path("model")):
        return None
    bundle = read_bundle(plan.run.path("model"))
    point = bundle.operating_point
    return {
        "model": bundle.location,
        "model_id": bundle.model_id,
        "images": bundle.training["images"],
        "missing_images": sum(len(dataset.missing) for dataset in plan.datasets),
        "unreadable_images": len(plan.uris) - sum(bundle.training["images"].values()),
        "best_epoch": bundle.training["best_epoch"],
        "validation": bundle.training["validation"],
        "labels_not_learned": [output.name for output in point.outputs if not output.learned],
        "kept_from_init": plan.kept,
        "linear_probe": plan.recipe.linear_probe,
        "can_clear_eyes": point.clear_below > 0 and all(point.learned[1:]),
    }
