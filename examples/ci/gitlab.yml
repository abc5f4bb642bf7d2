# Copy to .gitlab-ci.yml in the repository that holds your edgekit.toml.
# Set the variable EDGEKIT_SOURCE to what pip should install: a wheel's path, or a git URL with a tag.
release:
  image: python:3.14
  before_script:
    - pip install "$EDGEKIT_SOURCE"
  script:
    # Exit code 4 fails the job if the accuracy budget is missed.
    - edgekit compile --target jetson-tx1 --max-drop 1 -o build/bundle
    - SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) edgekit package build/bundle --format tar -o build/overlay.tar
    - edgekit verify build/overlay.tar
  after_script:
    - edgekit report build/bundle --markdown build/summary.md
  artifacts:
    when: always
    paths:
      - build/overlay.tar
      - build/summary.md
      - build/bundle/report.html
