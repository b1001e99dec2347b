# yaml-language-server: $schema=../schemas/finetune.schema.json
# The last training that the model in the package had: stage 3 in docs/model-card.md. It starts
# from an average of two earlier models, which bundled-model.yaml does not need.
job: finetune
dataset: data/odir
collections:
  - {dataset: data/vietai/sslvnet.csv, weight: 0.3}
  - {dataset: data/jsiec/sslvnet.csv, weight: 0.4}
  - {dataset: data/hygd/sslvnet.csv, weight: 0.15}
  - {dataset: data/idrid/sslvnet.csv, weight: 1}
init: models/average
teachers: [models/average]
out: runs/bundled
preset: small
epochs: 2
recipe:
  batch_size: 16
  learning_rate: 1.2e-4
  vit_rate_scale: 0.15
  class_weight_power: 0.3
  strong_epochs: 1
  average_epochs: 0.8
  consistency_weight: 20
  distil_weight: 0.5
  monitor: last
  mirror_teachers: false
