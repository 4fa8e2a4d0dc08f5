# A capbench cluster on machines of your own, for `ray up`. docs/clusters.md has the steps.
# Each machine needs rsync, curl, a python3 with venv, and your SSH key. `ray up` stops any other
# Ray of that user there. The store is ~/store on the head, and stays after `ray down`.
cluster_name: capbench-own

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: you
  ssh_private_key: ~/.ssh/id_ed25519  # it is copied to the head, which starts the workers

# Run `ray up` in the top folder of the clone. Every node gets the tested versions, and your token.
# Make that first: ray get-auth-token --generate
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
  ~/capbench/pyproject.toml: pyproject.toml
  ~/capbench/constraints.txt: constraints.txt

# capbench's dependencies only: each job brings capbench itself.
setup_commands:
  # A pinned uv also pins the Python that it fetches, which must be the same on every node.
  - >-
    test -x ~/env/bin/ray || (python3 -m venv ~/bootstrap &&
    ~/bootstrap/bin/pip install "$(grep -o '^uv==[0-9.]*' ~/capbench/constraints.txt)" &&
    ~/bootstrap/bin/uv venv --allow-existing --seed --python 3.11 ~/env)
  - grep -qs /env/bin ~/.bashrc || echo 'export PATH="$HOME/env/bin:$PATH"' >> ~/.bashrc
  - >-
    ~/bootstrap/bin/uv pip install --compile-bytecode --python ~/env
    --requirements ~/capbench/pyproject.toml --constraints ~/capbench/constraints.txt

head_setup_commands: []
worker_setup_commands: []

# The dashboard (8265) and MLflow (5000) listen on loopback: reach them by port forwarding.
# Ray's second autoscaler starts no worker on machines of one's own, so these use the first.
# Ray's files go to /var/tmp: on Amazon Linux /tmp is in memory, and `--pip` copies a whole environment.
head_start_ray_commands:
  - ray stop
  - >-
    mkdir -p ~/store && cd ~/store &&
    (curl -sf http://127.0.0.1:5000/health ||
    MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    setsid -f mlflow server --backend-store-uri sqlite:///mlflow.db --host 127.0.0.1 --port 5000
    --workers 2 >> server.log 2>&1 < /dev/null)
  - >-
    ulimit -n hard;
    TMPDIR=/var/tmp RAY_JOB_START_TIMEOUT_SECONDS=7200
    RAY_enable_autoscaler_v2=0 RAY_AUTH_MODE=token MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n hard;
    TMPDIR=/var/tmp RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
