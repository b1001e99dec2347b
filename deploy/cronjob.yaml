# Submits the nightly spec to cluster/kuberay/raycluster.yaml. Create the spec's ConfigMap first:
#   kubectl create configmap sslvnet-jobs --from-file jobs/nightly.yaml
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
      backoffLimit: 2
      # Only a failed run is worth repeating. A repeat would hide a night that needs attention.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3, 4]}
      template:
        spec:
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
              volumeMounts:
                - {name: jobs, mountPath: /jobs, readOnly: true}
          volumes:
            - name: jobs
              configMap: {name: sslvnet-jobs}
