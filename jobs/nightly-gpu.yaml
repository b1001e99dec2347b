# yaml-language-server: $schema=../schemas/screen.schema.json
# The database comes from $SSLVNET_DB, and the S3 credentials from the usual AWS settings.
job: screen
archive: s3://retina-archive/photographs
out: s3://retina-results/screening
deadline: 6h
# On a cluster that starts with no workers, this makes it add GPUs.
device: gpu
