# Fails a pull request when an invariant breaks, or staleness or database load gets worse.
#
# 1. Set the repository variable CACHELAB_SOURCE to a path in this repository, or to a
#    git+https:// URL of cachelab, pinned to a commit.
# 2. Start this workflow by hand, and commit the cachelab-baseline.json that it uploads.
#
# On the Docker runtime, the topology needs a `dockerfile` or an `image`.
name: cachelab
on: [pull_request, workflow_dispatch]
jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      CACHELAB_SOURCE: ${{ vars.CACHELAB_SOURCE }}
      CACHELAB_RUNTIME: docker
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$CACHELAB_SOURCE"
      - uses: actions/cache/restore@v4
        with:
          path: cachelab-image.tar
          key: cachelab-image
          restore-keys: cachelab-image-
      - run: if [ -f cachelab-image.tar ]; then docker load -i cachelab-image.tar; fi
      - if: github.event_name == 'pull_request'
        run: cachelab gate my-service --out cachelab-runs/gate
      - if: github.event_name == 'workflow_dispatch'
        run: cachelab baseline my-service --out cachelab-runs/baseline
      - id: image
        if: always()
        run: |
          docker save -o cachelab-image.tar cachelab-lab
          echo "id=$(docker images -q cachelab-lab | head -1)" >> "$GITHUB_OUTPUT"
      - if: always() && steps.image.outcome == 'success'
        uses: actions/cache/save@v4
        with:
          path: cachelab-image.tar
          key: cachelab-image-${{ steps.image.outputs.id }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: cachelab
          path: |
            cachelab-runs/
            cachelab-baseline.json
