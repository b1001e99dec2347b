# yaml-language-server: $schema=../schemas/finetune.schema.json
# Trains the model in the package. The `small` preset holds its whole recipe.
job: finetune
dataset: data/odir
out: runs/bundled
preset: small
workers: 2
