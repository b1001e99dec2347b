"""The part of a dataset that can test a model fairly."""

import logging

from sslvnet.datasets.dataset import Dataset, load_dataset
from sslvnet.errors import UserError
from sslvnet.model.bundle import Bundle

log = logging.getLogger(__name__)


def load_unseen(location: str, bundle: Bundle) -> tuple[Dataset, int]:
    """The images of patients that `bundle` was neither trained nor tuned on, and how many others."""
    dataset = load_dataset(location, bundle.operating_point.labels)
    seen = dataset.shares_patient_with(set(bundle.seen))
    if seen.all():
        raise UserError(f"The model was trained or tuned on every patient in {location}.")
    if seen.any():
        log.warning("Leaving out %d images of patients that the model has seen.", seen.sum())
    return dataset.take(~seen), int(seen.sum())
