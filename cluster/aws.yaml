# An autoscaling cluster for `ray up`. Set the account, the region and the subnet to your own, and
# create the two instance profiles first: see docs/deployment.md. Ray copies your token to each node.
cluster_name: sslvnet
max_workers: 20
idle_timeout_minutes: 5

provider:
  type: aws
  region: eu-west-1
  use_internal_ips: true
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

initialization_commands:
  - aws ecr get-login-password --region eu-west-1 | docker login --username AWS --password-stdin 000000000000.dkr.ecr.eu-west-1.amazonaws.com

docker:
  image: 000000000000.dkr.ecr.eu-west-1.amazonaws.com/sslvnet:cuda
  container_name: sslvnet
  run_options:
    - --env=AWS_DEFAULT_REGION=eu-west-1
    - --ulimit=nofile=65536:65536

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.2xlarge
      # Has Docker, the AWS CLI and NVIDIA's driver and toolkit. Ray's default is Ubuntu 18.04.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      # Ray's default role can delete every bucket, yet cannot pass the workers their role.
      IamInstanceProfile: {Name: sslvnet-head}
      SubnetIds: &subnets [subnet-00000000000000000]
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: *image
      InstanceMarketOptions: &spot {MarketType: spot}
      IamInstanceProfile: &profile {Name: sslvnet-screening}
      SubnetIds: *subnets
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g5.4xlarge
      ImageId: *image
      InstanceMarketOptions: *spot
      IamInstanceProfile: *profile
      SubnetIds: *subnets
      BlockDeviceMappings: *disk

# The image has everything. Without this, Ray installs its own packages.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --metrics-export-port=8080 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080
