name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      POCL: 1
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make test
      - run: make counts
        if: ${{ !cancelled() }}
      - run: make test-mojo
        if: ${{ !cancelled() && runner.os == 'Linux' }}
      - run: make test-torch
        if: ${{ !cancelled() && runner.os == 'Linux' }}
      - run: make test-site
        if: ${{ !cancelled() && runner.os == 'Linux' }}
      - run: make lint
        if: ${{ !cancelled() && runner.os == 'Linux' }}

  # The scripts are written for Debian 12's PoCL, Rusticl and ARM packages.
  stand-ins:
    runs-on: ubuntu-latest
    container: rust:1-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make test-profiles
      - run: make check-profiles
        if: ${{ !cancelled() }}
      - run: make test-arm
        if: ${{ !cancelled() }}
      - run: make test-mlx
        if: ${{ !cancelled() }}
