name: Self-tests in 3D Slicer

on: [push, pull_request]

jobs:
  self-tests:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        slicer: ["5.10", "5.12"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install Slicer
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb libegl1 libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 libqt5gui5t64
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location "https://download.slicer.org/download?os=linux&stability=release&version=${{ matrix.slicer }}" |
            tar --extract --gzip --strip-components=1 --directory "$RUNNER_TEMP/slicer"
      - name: Run the self-tests
        run: SLICER_EXECUTABLE="$RUNNER_TEMP/slicer/Slicer" xvfb-run -a -s "-screen 0 1366x768x24" python3 dev.py test Testing/system/test_desktop_slicer.py
