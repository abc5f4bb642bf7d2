# Copy to .github/workflows/model.yml in the repository that holds your edgekit.toml.
# Set the variable EDGEKIT_SOURCE to what pip should install: a wheel's path, or a git URL with a tag.
name: model
on: push
permissions:
  contents: read
jobs:
  release:
    runs-on: ubuntu-latest
    env:
      EDGEKIT_SOURCE: ${{ vars.EDGEKIT_SOURCE }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install "$EDGEKIT_SOURCE"
      - name: Compile, and fail if the accuracy budget is missed
        run: edgekit compile --target jetson-tx1 --max-drop 1 -o build/bundle
      - name: Summarise
        if: ${{ !cancelled() }}
        run: edgekit report build/bundle --markdown "$GITHUB_STEP_SUMMARY"
      - name: Package
        run: |
          SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) edgekit package build/bundle --format tar -o build/overlay.tar
          edgekit verify build/overlay.tar
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: release
          path: |
            build/overlay.tar
            build/bundle/report.html
