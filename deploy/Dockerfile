# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t sslvnet:cpu .
#   docker build -f deploy/Dockerfile --target cuda -t sslvnet:cuda .
FROM python:3.11-slim-bookworm AS base
# KubeRay's probes use wget; `ray up` uses rsync and ssh.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 sslvnet
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
COPY constraints.txt /src/

FROM base AS cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . /src
RUN pip install /src
USER 1000
WORKDIR /home/sslvnet
CMD ["sslvnet", "--help"]

# torch's default wheels bring their own CUDA libraries. The host supplies the driver.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install torch torchvision
COPY . /src
RUN pip install /src
USER 1000
WORKDIR /home/sslvnet
CMD ["sslvnet", "--help"]
