# A producer that carries its own relay. Needs Kubernetes 1.29 or later, for sidecar containers.
#
# In the contracts directory:
#
#   kubectl create configmap orders-contract --from-file=teams.yaml \
#     --from-file=orders/contract.yaml --from-file=orders/orders.avsc \
#     --from-file=orders/history/1.0.0.avsc --from-file=orders/consumers/revenue_job.avsc
#
# Kubernetes stops a sidecar only after the pod's other containers have ended, so the relay gets
# its SIGTERM after the producer's last write, and then judges what is still on ingress.
apiVersion: apps/v1
kind: StatefulSet  # for stable pod names; a Deployment works too, and recovers more slowly
metadata:
  name: orders-service
spec:
  serviceName: orders-service
  replicas: 2
  selector:
    matchLabels: {app: orders-service}
  template:
    metadata:
      labels: {app: orders-service}
    spec:
      enableServiceLinks: false
      # Covers the producer's own shutdown, and then the drain.
      terminationGracePeriodSeconds: 90
      containers:
        - name: producer
          image: registry.example.com/orders-service:1.0.0
          env:
            - {name: KAFKA_BOOTSTRAP_SERVERS, value: "kafka:9092"}
            - {name: ORDERS_TOPIC, value: orders.in}
      initContainers:
        - name: enforcer
          restartPolicy: Always
          image: registry.example.com/enforcer:0.3.0
          args: [run, /contracts, --contract=orders, --role=relay, --wait, --drain-seconds=45]
          env:
            - name: ENFORCER_INSTANCE_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: ENFORCER_BOOTSTRAP, value: "kafka:9092"}
            - {name: ENFORCER_REGISTRY, value: "http://schema-registry:8081"}
            - name: ENFORCER_MASK_KEY
              valueFrom: {secretKeyRef: {name: enforcer, key: mask-key, optional: true}}
          ports:
            - {name: enforcer, containerPort: 9464}
          # The relay's trouble must not take the producer out of service, so there is no startup
          # or readiness probe, and --wait keeps it from crash-looping. Records wait on ingress.
          livenessProbe:
            httpGet: {path: /healthz, port: enforcer}
            initialDelaySeconds: 30
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 384Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: contract, mountPath: /contracts, readOnly: true}
            - {name: enforcer-state, mountPath: /var/lib/enforcer}
            - {name: enforcer-tmp, mountPath: /tmp}  # for protoc, under `format: protobuf`
      volumes:
        - name: contract
          configMap:
            name: orders-contract
            optional: true
            # A key can't hold a slash, so list every file here with the path that the contract uses.
            items:
              - {key: teams.yaml, path: teams.yaml}
              - {key: contract.yaml, path: contract.yaml}
              - {key: orders.avsc, path: orders.avsc}
              - {key: 1.0.0.avsc, path: history/1.0.0.avsc}
              - {key: revenue_job.avsc, path: consumers/revenue_job.avsc}
        - {name: enforcer-state, emptyDir: {}}
        - {name: enforcer-tmp, emptyDir: {}}
