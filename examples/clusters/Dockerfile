# The image for kuberay.yaml: capbench's dependencies only, since each job brings capbench itself.
# Build it in the top folder of the clone: docker build -f examples/clusters/Dockerfile .
FROM python:3.11-slim
# KubeRay's probes may call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists
COPY pyproject.toml constraints.txt /capbench/
RUN pip install --no-cache-dir --constraint /capbench/constraints.txt uv && \
    uv pip install --system --no-cache --compile-bytecode \
    --requirements /capbench/pyproject.toml --constraints /capbench/constraints.txt
RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
