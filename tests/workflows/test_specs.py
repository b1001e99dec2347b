import shlex
from dataclasses import replace

import pytest

from sslvnet.cli.commands.jobs import job_of
from sslvnet.cli.parser import build_parser
from sslvnet.errors import UserError
from sslvnet.screening.job import ScreenJob
from sslvnet.training.jobs import Collection
from sslvnet.training.recipe import RECIPES

SMALLEST = "job: screen\narchive: /a\nout: /o\n"
FINETUNE = "job: finetune\ndataset: /d\nout: /o\npreset: tiny\n"


def parse(*arguments):
    return job_of(build_parser().parse_args(arguments))


@pytest.fixture
def spec(tmp_path):
    def read(text):
        (tmp_path / "job.yaml").write_bytes(text.encode())
        return parse("run", str(tmp_path / "job.yaml"))

    return read


def test_flags_and_specs_give_the_same_job(spec):
    assert (
        spec(SMALLEST)
        == spec("\ufeff" + SMALLEST.replace("\n", "\r\n"))
        == ScreenJob(archive="/a", out="/o")
    )
    assert spec(
        SMALLEST + "limit: 5\nrescreen: yes\nreport: false\ndeadline: 6:30\nmodel: 007\ndb:\n"
    ) == parse(
        *shlex.split(
            "screen /a --out /o --limit 5 --rescreen --no-report --deadline 6:30 --model 007"
        )
    )


def test_collections_and_teachers_are_lists(spec):
    job = spec(FINETUNE + "collections: [{dataset: /e, weight: 0.5}, /y=b/f]\nteachers: [/t, /u]")
    assert job.collections == (Collection(dataset="/e", weight=0.5), Collection(dataset="/y=b/f"))
    flags = "--collection /e=0.5 --collection /y=b/f --teacher /t --teacher /u"
    assert job == parse(*shlex.split(f"finetune /d --out /o --preset tiny {flags}"))


def test_a_recipe_changes_only_what_it_names(spec):
    job = spec(FINETUNE + "recipe:\n  learning_rate: 1e-3\narchitecture: {vit: null}")
    assert job.full_recipe() == replace(RECIPES["tiny"], learning_rate=0.001)
    assert job == parse(
        *shlex.split(
            "finetune /d --out /o --preset tiny --recipe learning_rate=1e-3 --architecture vit=null"
        )
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALLEST + "rescren: true", "unknown key 'rescren'. Did you mean 'rescreen'"),
        (FINETUNE + "collections: [{dataset: /e, wait: 2}]", "Did you mean 'collections.weight'"),
        (FINETUNE + "collections: [/e=0]", "'collections.0.weight': .*greater than 0"),
        (FINETUNE + "teachers: /t", "'teachers': input should be a list"),
        (FINETUNE + "extra_labels: [eye]", "'eye' already means something else"),
        (FINETUNE + "recipe: {epoch: 3}", "'recipe.epoch'. Did you mean 'recipe.epochs'"),
        (FINETUNE + "recipe: {batch_size: 1}", "'recipe.batch_size': .*greater than or equal to 2"),
        (FINETUNE + "architecture: {cnn: null, vit: null}", "at least one backbone"),
        (SMALLEST.replace("screen", "scren"), "Did you mean 'screen'"),
        (SMALLEST.replace("job", "Job"), "'job' is missing .found 'Job'"),
        (SMALLEST.replace("out: /o\n", ""), "'out': field required"),
        (SMALLEST + "out: /p", "'out' is given twice"),
        (SMALLEST + "limit: many", "'limit': .*integer"),
        (SMALLEST + "db: postgresql://me:hunter2@host/x", "holds a password"),
        (SMALLEST + "db: 'postgresql://me:hunter2@host/x", "line 4"),
        ("", "must hold keys"),
    ],
)
def test_a_bad_spec_names_the_file_and_the_cause(spec, text, message):
    with pytest.raises(UserError, match=f"job.yaml.*{message}") as raised:
        spec(text)
    assert "hunter2" not in str(raised.value)
