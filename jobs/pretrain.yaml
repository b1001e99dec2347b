# yaml-language-server: $schema=../schemas/pretrain.schema.json
job: pretrain
images: s3://retina-archive/odir/preprocessed_images
hold_out: s3://retina-archive/odir
out: s3://retina-results/runs/paper-pretrain
preset: paper
workers: 2
device: gpu
