#!/usr/bin/env bash
# Remakes the manual's pictures from real runs. Needs ImageMagick.  ./dev exec tools/screenshots.sh
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# picture NAME SCREENSHOT_OPTIONS SCRIPT [ARGUMENT...]
# Select a step or show one view, since the Inspector otherwise names this machine and its folders.
picture() {
  local name=$1 options capture
  read -ra options <<<"$2"
  shift 2
  capture=$scratch/$(basename "$1" .py).stepscope
  stepscope run --no-gui -o "$capture" "$@"
  stepscope screenshot "$capture" -o "$scratch/$name.png" "${options[@]}"
  convert "$scratch/$name.png" -strip +dither -colors 255 "PNG8:$root/docs/$name.png"
}

scenarios=$root/tests/e2e/scenarios
picture window "--size 1600x900 --theme dark --step 80" "$root/resources/demo.py" --steps 260
picture nan "--step 7" "$scenarios/nan_backward.py"
picture slow-step "--step 12" "$scenarios/input_bound.py"
picture leak "--view memory/growth --size 1000x460" "$scenarios/memory_growth.py"
