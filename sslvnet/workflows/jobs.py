"""Every kind of job, by the name of its command and of its spec's `job` key."""

from sslvnet.evaluation.jobs import CalibrateJob, EvaluateJob
from sslvnet.screening.job import ScreenJob
from sslvnet.training.jobs import AblateJob, FinetuneJob, PretrainJob

Job = ScreenJob | PretrainJob | FinetuneJob | AblateJob | EvaluateJob | CalibrateJob

JOBS: dict[str, type[Job]] = {
    "screen": ScreenJob,
    "pretrain": PretrainJob,
    "finetune": FinetuneJob,
    "evaluate": EvaluateJob,
    "ablate": AblateJob,
    "calibrate": CalibrateJob,
}
