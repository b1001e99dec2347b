# A standing cluster. KubeRay keeps its token in the Secret `sslvnet`.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: sslvnet
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    # The head runs the driver and the one writer, so it takes no tasks and is not a spot node.
    rayStartParams: {num-cpus: "0"}
    template:
      metadata:
        annotations:
          karpenter.sh/do-not-disrupt: "true"
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      spec:
        nodeSelector: {karpenter.sh/capacity-type: on-demand}
        securityContext: &user {runAsNonRoot: true, runAsUser: 1000}
        containers:
          - name: ray
            image: sslvnet:cpu
            envFrom: &secrets
              - secretRef: {name: sslvnet-credentials}
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      template:
        spec:
          securityContext: *user
          nodeSelector: &spot {karpenter.sh/capacity-type: spot}
          containers:
            - name: ray
              image: sslvnet:cpu
              envFrom: *secrets
              resources:
                limits: {cpu: "14", memory: 32Gi}
    # These nodes need NVIDIA driver 580 or later.
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      template:
        spec:
          securityContext: *user
          nodeSelector: *spot
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: sslvnet:cuda
              envFrom: *secrets
              resources:
                limits: {cpu: "14", memory: 48Gi, nvidia.com/gpu: "1"}
