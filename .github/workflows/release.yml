# Publishes the packages, the image and both crates when a tag such as v0.1.0 is pushed.
# docs/contributing.md lists the checks that come before the tag.
#
# The repository needs the variables IMAGE (REGISTRY/OWNER/NAME) and REGISTRY_USER, and the secrets
# REGISTRY_PASSWORD and CARGO_REGISTRY_TOKEN.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Require the tag to name the version
        run: test "v$(cargo pkgid -p cgstat-exporter | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - name: Build the packages
        run: |
          git config --global --add safe.directory "$PWD"
          bash .ci/steps/12-install-packagers
          bash .ci/steps/36-build-packages
      - name: Test the packages
        run: /usr/bin/python3 -m pytest tests/packages
      - name: Build the crates from what would be uploaded
        run: cargo publish --locked --dry-run -p cgstat -p cgstat-exporter
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/packages
          if-no-files-found: error

  image:
    needs: build
    runs-on: ubuntu-24.04
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: packages
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          : "${IMAGE:?set the repository variable IMAGE}"
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<<"$REGISTRY_PASSWORD"
      - name: Build and push the image
        run: |
          docker buildx create --use
          docker buildx build --file deploy/packaging/Dockerfile --push \
            --platform linux/amd64,linux/arm64,linux/arm/v7 --tag "$IMAGE:${GITHUB_REF_NAME#v}" packages

  packages:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: packages
      - name: Attach the packages to a release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes packages/*

  # A crate can never be uploaded again, so this comes last.
  crates:
    needs: [image, packages]
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Publish the crates
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: cargo publish --locked -p cgstat -p cgstat-exporter
