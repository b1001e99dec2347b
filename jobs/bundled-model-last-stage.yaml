# yaml-language-server: $schema=../schemas/finetune.schema.json
# The run that wrote the model in the package. It continues two earlier models, which
# docs/model-card.md describes. bundled-model.yaml needs neither.
job: finetune
dataset: data/odir
collections:
  - {dataset: data/vietai/sslvnet.csv, weight: 0.4}
  - {dataset: data/jsiec/sslvnet.csv, weight: 0.6}
  - {dataset: data/hygd/sslvnet.csv, weight: 0.25}
  - {dataset: data/idrid/sslvnet.csv, weight: 1.2}
init: models/average
teachers: [models/average, models/five-collections]
out: runs/bundled
preset: small
epochs: 3
recipe:
  batch_size: 24
  learning_rate: 1.5e-4
  vit_rate_scale: 0.15
  class_weight_power: 0.3
  strong_epochs: 2
  average_epochs: 1
  distil_weight: 0.7
  mirror_teachers: false
