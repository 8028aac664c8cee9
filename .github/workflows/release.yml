# A tag such as v0.3.0 makes a GitHub release with the wheels, the sdist and the chart, and pushes
# the image to $IMAGE, a repository variable such as HOST/OWNER/enforcer.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch: # builds everything and publishes nothing
permissions:
  contents: read
jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: The tag is the package's version
        if: github.ref_type == 'tag'
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      - run: pipx run build --sdist
      - run: helm package deploy/helm/enforcer --destination dist
      - uses: actions/upload-artifact@v4
        with: {name: dist-source, path: dist}

  wheels:
    needs: sdist
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: pipx run 'cibuildwheel==3.*' --output-dir dist
        env:
          CIBW_BUILD: cp311-* cp312-* cp313-*
          CIBW_SKIP: "*-musllinux_*"
          CIBW_TEST_COMMAND: enforcer demo
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist

  image:
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    env:
      PUSH: ${{ github.ref_type == 'tag' && vars.IMAGE != '' }}
      IMAGE: ${{ vars.IMAGE || 'enforcer' }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Log in
        if: env.PUSH == 'true'
        env:
          IMAGE_USER: ${{ vars.IMAGE_USER || github.actor }}
          IMAGE_TOKEN: ${{ secrets.IMAGE_TOKEN || github.token }}
        run: docker login "${IMAGE%%/*}" --username "$IMAGE_USER" --password-stdin <<<"$IMAGE_TOKEN"
      - name: Build
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' pyproject.toml)
          docker buildx build --file deploy/Dockerfile --platform linux/amd64,linux/arm64 \
            --tag "$IMAGE:$version" --push="$PUSH" .

  release:
    if: github.ref_type == 'tag'
    needs: [sdist, wheels, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {pattern: dist-*, merge-multiple: true, path: dist}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
