# Submits the nightly spec to cluster/kuberay/raycluster.yaml. Create the spec's ConfigMap first:
#   kubectl create configmap sslvnet-jobs --from-file nightly.yaml=jobs/nightly-gpu.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: sslvnet-nightly
spec:
  schedule: "0 0 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 14400
  jobTemplate:
    spec:
      # The pauses double from 10 s, so the retries outlast a head that takes ten minutes to return.
      backoffLimit: 6
      # A job that hangs must not forbid the next night's.
      activeDeadlineSeconds: 79200
      # Only exit 1, an outage, is worth repeating. A repeat would hide a night that needs attention.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3, 4]}
      template:
        # If this pod were evicted, its successor would find OUT held, and the outcome would be lost.
        metadata:
          annotations:
            karpenter.sh/do-not-disrupt: "true"
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          nodeSelector: {karpenter.sh/capacity-type: on-demand}
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: submit
              image: sslvnet:cpu
              command: [sh, -c]
              args:
                - sslvnet submit /jobs/nightly.yaml --address http://sslvnet-head-svc:8265
              env:
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: sslvnet, key: auth_token}
              resources:
                requests: {cpu: 100m, memory: 1Gi}
              volumeMounts:
                - {name: jobs, mountPath: /jobs, readOnly: true}
          volumes:
            - name: jobs
              configMap: {name: sslvnet-jobs}
