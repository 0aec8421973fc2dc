FROM debian:trixie-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates nodejs node-corepack \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY package.json ./
# Corepack fetches npm in seconds; Debian's own npm takes a minute to install.
# Node is told to trust what the system trusts, so this also builds behind a company's proxy.
RUN NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    corepack npm@10.9.2 install --no-audit --no-fund
COPY *.js ./
USER nobody
CMD ["node", "server.js"]
