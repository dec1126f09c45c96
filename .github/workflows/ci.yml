name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      QDRANT_IMAGE: qdrant/qdrant:v1.19.0
      EIGENTRIM_REQUIRE_SERVER: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - name: Put the official image's server on PATH, for the tests that start their own
        run: |
          container=$(docker create "$QDRANT_IMAGE")
          sudo docker cp "$container:/qdrant/qdrant" /usr/local/bin/qdrant
          sudo apt-get update && sudo apt-get install --yes libunwind8
          qdrant --version
      - run: .ci/run
      - run: make test-long

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --wait
      - run: curl --fail --silent --show-error http://127.0.0.1:6433/collections
