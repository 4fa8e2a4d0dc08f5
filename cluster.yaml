# A capbench cluster on AWS for `ray up`. docs/clusters.md has the steps.
# `ray down` ends the head, and with it the store: copy ~/store first.
cluster_name: capbench
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # the head writes the results, and plays no trials
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c6i.4xlarge
      InstanceMarketOptions: {MarketType: spot}  # a lost node's trials run again elsewhere
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}

# Every node gets your token. Make it first: ray get-auth-token --generate
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

# capbench's dependencies only: each job brings capbench itself.
setup_commands:
  - test -x ~/env/bin/ray || (python3 -m venv ~/bootstrap && ~/bootstrap/bin/pip install uv && ~/bootstrap/bin/uv venv --allow-existing --seed --python 3.11 ~/env)
  - grep -q /env/bin ~/.bashrc || echo 'export PATH="$HOME/env/bin:$PATH"' >> ~/.bashrc
  - >-
    ~/env/bin/pip install boto3
    cloudpickle==3.1.3 filelock==4.7.0 jinja2==3.1.6 matplotlib==3.11.2 mlflow==3.18.2
    numba==0.68.1 numpy==2.4.6 pandas==3.1.2 platformdirs==4.16.0 psutil==7.2.2 pyarrow==26.0.1
    pydantic==2.14.4 pyyaml==6.0.5 'ray[default]==2.61.0' requests==2.34.2 rich==15.0.0
    scipy==1.17.1 sqlalchemy==2.1.10 typer==0.29.5

head_setup_commands: []
worker_setup_commands: []

# The dashboard (8265) and MLflow (5000) listen on loopback: reach them by port forwarding.
head_start_ray_commands:
  - ray stop
  - >-
    mkdir -p ~/store && cd ~/store &&
    (curl -sf http://127.0.0.1:5000/health ||
    MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    setsid -f mlflow server --backend-store-uri sqlite:///mlflow.db --host 127.0.0.1 --port 5000
    --workers 2 >> server.log 2>&1 < /dev/null)
  - >-
    ulimit -n 65536;
    RAY_AUTH_MODE=token MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
