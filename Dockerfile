FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY wherry wherry
COPY workflows workflows
COPY activities activities
COPY worker worker
COPY starter starter
# Only the lab, which is left out, needs py-rattler.
RUN python -m venv /opt/wherry \
 && /opt/wherry/bin/pip install --no-cache-dir -c constraints.txt . \
 && /opt/wherry/bin/pip uninstall -y py-rattler pip setuptools
# Of the Kubernetes client's 60 MB of bytecode, keep what wherry/kube/client.py loads.
RUN find /opt/wherry/lib/*/site-packages/kubernetes -name '*.pyc' -delete \
 && /opt/wherry/bin/python -c 'import kubernetes.aio.config, kubernetes.aio.client.rest'

FROM python:3.12-slim-bookworm
# qemu-img converts the disk formats that wherry does not read itself.
RUN apt-get update \
 && apt-get install -y --no-install-recommends qemu-utils \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
 && useradd --uid 65532 --create-home --home-dir /var/lib/wherry wherry
COPY --from=build /opt/wherry /opt/wherry
ENV PATH=/opt/wherry/bin:$PATH PYTHONUNBUFFERED=1 WHERRY_SPOOL_DIR=/var/lib/wherry/spool
USER 65532
ENTRYPOINT ["wherry"]
CMD ["worker"]
