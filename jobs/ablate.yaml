# yaml-language-server: $schema=../schemas/ablate.schema.json
job: ablate
dataset: s3://retina-archive/odir
init: s3://retina-results/runs/paper-pretrain
out: s3://retina-results/runs/paper-ablate
preset: paper
workers: 2
device: gpu
