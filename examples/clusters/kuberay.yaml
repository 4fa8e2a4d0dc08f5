# A capbench cluster for KubeRay, with MLflow on a volume that outlives it. docs/clusters.md has the
# steps. Put your build of the Dockerfile beside this file in place of each `image`.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: capbench
spec:
  enableInTreeAutoscaling: true
  rayVersion: "2.61.0"
  authOptions: {mode: token}  # KubeRay keeps the token in the secret `capbench`
  headGroupSpec:
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}  # the head only writes results
    template:
      spec:
        containers:
          - name: head
            image: registry.example.org/capbench-node
            env:
              - {name: MLFLOW_TRACKING_URI, value: "http://capbench-mlflow:5000"}
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: workers
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      template:
        spec:
          containers:
            - name: worker
              image: registry.example.org/capbench-node
              resources:
                limits: {cpu: "8", memory: 16Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: capbench-store
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: capbench-mlflow
spec:
  replicas: 1
  strategy: {type: Recreate}  # one server at a time may have the SQLite file
  selector:
    matchLabels: {app: capbench-mlflow}
  template:
    metadata:
      labels: {app: capbench-mlflow}
    spec:
      securityContext: {fsGroup: 1000}
      containers:
        - name: mlflow
          image: registry.example.org/capbench-node
          command:
            - mlflow
            - server
            - --backend-store-uri=sqlite:////store/mlflow.db
            - --artifacts-destination=/store/artifacts
            - --host=0.0.0.0
            - --port=5000
            - --workers=2
            - --allowed-hosts=capbench-mlflow:5000,localhost:*,127.0.0.1:*
          env:
            - {name: MLFLOW_DISABLE_TELEMETRY, value: "true"}
            - {name: MLFLOW_MODEL_CATALOG_URI, value: ""}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
          readinessProbe:
            httpGet: {path: /health, port: 5000}
          volumeMounts:
            - {name: store, mountPath: /store}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: capbench-store}
---
apiVersion: v1
kind: Service
metadata:
  name: capbench-mlflow
spec:
  selector: {app: capbench-mlflow}
  ports:
    - {port: 5000}
