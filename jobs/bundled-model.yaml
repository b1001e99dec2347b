# yaml-language-server: $schema=../schemas/finetune.schema.json
# Trains the bundled model's network on its data, from published backbones, in one run.
# docs/model-card.md says where the data is. scripts/label_collections.py writes the four tables.
job: finetune
dataset: data/odir
collections:
  - {dataset: data/vietai/sslvnet.csv, weight: 0.4}
  - {dataset: data/jsiec/sslvnet.csv, weight: 0.6}
  - {dataset: data/hygd/sslvnet.csv, weight: 0.25}
  - {dataset: data/idrid/sslvnet.csv, weight: 1.2}
out: runs/bundled
preset: small
epochs: 20
recipe:
  class_weight_power: 0.3
  strong_epochs: 14
  patience: 5
