# Builds and tests the wheels and the sdist, and keeps them as artifacts. It publishes nothing.
name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: python -m pip install "cibuildwheel~=4.4"
      - if: runner.os != 'Windows'
        run: cibuildwheel
      # clang-cl uses Visual Studio's headers and libraries.
      - if: runner.os == 'Windows'
        shell: cmd
        run: |
          for /f "delims=" %%i in ('vswhere -latest -property installationPath') do set "VS=%%i"
          call "%VS%\VC\Auxiliary\Build\vcvars64.bat"
          set "PATH=%ProgramFiles%\LLVM\bin;%PATH%"
          cibuildwheel
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: make wheel
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz
