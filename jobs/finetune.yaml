# yaml-language-server: $schema=../schemas/finetune.schema.json
# The paper's Table 2, after pretrain.yaml.
job: finetune
dataset: s3://retina-archive/odir
init: s3://retina-results/runs/paper-pretrain
out: s3://retina-results/runs/paper-finetune
preset: paper
workers: 2
device: gpu
