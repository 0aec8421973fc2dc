# The one image that every node of a lab runs, unless its topology names another.
ARG BASE
FROM ${BASE} AS toxiproxy
ARG TOXIPROXY_MODULE
# Debian does not package Toxiproxy; Go checks the source against its checksum database.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates golang-go \
 && CGO_ENABLED=0 GOBIN=/out go install "${TOXIPROXY_MODULE}"

FROM ${BASE}
RUN mkdir -p /etc/postgresql-common \
 && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      -o Dpkg::Options::=--force-confold \
      ca-certificates postgresql-17 redis-server memcached nutcracker python3-venv \
 && rm -rf /var/lib/apt/lists/*
COPY --from=toxiproxy /out/server /usr/local/bin/toxiproxy-server
ENV PATH=/opt/venv/bin:/usr/lib/postgresql/17/bin:/usr/local/bin:/usr/bin:/bin PYTHONPATH=/opt/source
COPY requirements.txt /opt/
RUN python3 -m venv /opt/venv \
 && pip install --no-cache-dir --cert /etc/ssl/certs/ca-certificates.crt -r /opt/requirements.txt
COPY cachelab /opt/source/cachelab
RUN python -m compileall -q /opt/source
