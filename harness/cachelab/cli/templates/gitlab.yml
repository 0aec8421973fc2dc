# Fails a pipeline when an invariant breaks, or staleness or database load gets worse.
#
# 1. Set the CI variable CACHELAB_SOURCE to a path in this repository, or to a
#    git+https:// URL of cachelab, pinned to a commit.
# 2. Run a pipeline with COMMAND set to baseline, and commit the cachelab-baseline.json it saves.
#
# The job runs its own Docker engine, so it takes a privileged runner, and the topology needs a
# `dockerfile` or an `image`.
cachelab:
  image: python:3.12-bookworm
  variables:
    COMMAND: gate
    CACHELAB_RUNTIME: docker
  cache:
    key: cachelab-image
    paths: [cachelab-image.tar]
    when: always
  before_script:
    - apt-get update && apt-get install -y docker.io
    - dockerd > dockerd.log 2>&1 &
    - timeout 60 sh -c 'until docker info > /dev/null 2>&1; do sleep 1; done'
    - if [ -f cachelab-image.tar ]; then docker load -i cachelab-image.tar; fi
    - pip install "$CACHELAB_SOURCE"
  script:
    - cachelab "$COMMAND" my-service --out cachelab-runs/gate || status=$?
    - docker save -o cachelab-image.tar cachelab-lab || true
    - exit "${status:-0}"
  artifacts:
    when: always
    paths: [cachelab-runs/, cachelab-baseline.json]
    reports:
      junit: cachelab-runs/gate/junit.xml
