# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t sslvnet:cpu .
#   docker build -f deploy/Dockerfile --target cuda -t sslvnet:cuda .
FROM python:3.11-slim-bookworm AS base
# KubeRay's probes use wget; `ray up` uses rsync and ssh.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 sslvnet \
    && install -d -o sslvnet /home/sslvnet/.ray
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
COPY constraints.txt /src/

FROM base AS cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . /src
RUN pip install /src
USER 1000
# `ray up` mounts the token under the image's HOME, or else under /root.
ENV HOME=/home/sslvnet
WORKDIR /home/sslvnet
CMD ["sslvnet", "--help"]

# torch's default wheels bring CUDA 13's libraries. The host supplies the driver, 580 or later.
FROM base AS cuda
# Without NVIDIA_VISIBLE_DEVICES, NVIDIA's runtime gives the container no GPU.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility NVIDIA_REQUIRE_CUDA="cuda>=13.0"
RUN pip install torch torchvision
COPY . /src
RUN pip install /src
USER 1000
ENV HOME=/home/sslvnet
WORKDIR /home/sslvnet
CMD ["sslvnet", "--help"]
