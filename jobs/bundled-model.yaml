# yaml-language-server: $schema=../schemas/finetune.schema.json
# Makes the model in the package. docs/model-card.md says where its data and its start come from.
job: finetune
dataset: data/odir
collections:
  - {dataset: data/vietai/sslvnet.csv, weight: 0.4}
  - {dataset: data/jsiec/sslvnet.csv, weight: 0.6}
  - {dataset: data/hygd/sslvnet.csv, weight: 0.2}
  - {dataset: data/idrid/sslvnet.csv, weight: 1.2}
init: models/0.3.0
out: runs/bundled
preset: small
epochs: 5
recipe:
  batch_size: 16
  learning_rate: 2.0e-4
  vit_rate_scale: 0.2
  frozen_vit_blocks: 1
  strong_epochs: 3
  eye_weight: 1.5
  monitor: last
  init_share: 0.5
