#!/usr/bin/env bash
# Installs the committed code as a user would, with one framework at a time, and predicts outside the checkout:
# first from a wheel, then from a git URL.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$checkout" clone
"$python" -m pip wheel -q --no-deps -w dist ./clone
"$python" -c 'from PIL import Image; from skimage import data; Image.fromarray(data.coffee()).save("coffee.png")'
wheel=$(ls dist/*.whl)
du -k "$wheel"

for extra in tf paddle; do
  "$python" -m venv --clear env
  for requirement in "$wheel[$extra]" "twinzoo[$extra] @ git+file://localhost$checkout"; do
    env/bin/pip install -q "$requirement"
    env/bin/zoo predict resnet18 coffee.png --top-k 1 | grep espresso
    env/bin/pip uninstall -q -y twinzoo
    echo "ok: $requirement"
  done
done
