#!/usr/bin/env bash
# Remakes docs/window.png from a real run of the demo:  ./dev exec tools/readme_screenshot.sh
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

stepscope run --no-gui -o "$scratch/demo.stepscope" "$root/resources/demo.py" --steps 260
stepscope screenshot "$scratch/demo.stepscope" -o "$root/docs/window.png" --size 1600x900 --theme dark --step 80
