# An autoscaling cluster for `ray up`. Set the image, subnet and instance profile to your own.
# Every node reads the token that you keep in ~/.ray/auth_token.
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

docker:
  image: sslvnet:cuda
  container_name: sslvnet
  run_options:
    - --env=RAY_AUTH_MODE=token
    - --env=RAY_AUTH_TOKEN_PATH=/home/sslvnet/auth_token

file_mounts:
  /home/sslvnet/auth_token: ~/.ray/auth_token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.2xlarge
      SubnetIds: &subnets [subnet-00000000000000000]
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: &spot {MarketType: spot}
      IamInstanceProfile: &profile {Name: sslvnet-screening}
      SubnetIds: *subnets
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g6.4xlarge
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
