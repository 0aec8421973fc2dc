FROM debian:trixie-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
    python-is-python3 python3-flask python3-psycopg2 python3-redis \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY app.py .
