#!/usr/bin/env bash
# Installs the committed code as a user would, with one extra at a time, and does the main job outside the checkout:
# first from a wheel, then from a git URL.
#   install.sh DEVELOPMENT_PYTHON PYTHON...
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
developer=$("$1" -c 'import sys; print(sys.executable)')
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$checkout" clone
"$developer" -m pip wheel -q --no-deps -w dist ./clone
wheel=$(ls dist/*.whl)
du -k "$wheel"
"$developer" - <<'END'
from pathlib import Path
from PIL import Image
from skimage import data

for name in ("coffee", "cat"):
    Path("photos", name).mkdir(parents=True)
    for angle in range(4):
        Image.fromarray(getattr(data, name)()).rotate(angle).save(f"photos/{name}/{angle}.png")
END
photo=photos/coffee/0.png

main_job() {
  env/bin/zoo predict resnet18 $photo --top-k 1 | grep espresso
  env/bin/zoo train resnet18 --pretrained --data photos --out run --overwrite --epochs 2 --input-size 64
  env/bin/zoo export run/best.safetensors "$@"
}

# The command must fail with one line that names the extra.
asks_for() {
  local extra=$1 message
  shift
  if message=$(env/bin/zoo "$@" 2>&1); then return 1; fi
  echo "$message"
  [[ $message == *"[$extra]"* && $message != *$'\n'* ]]
}

for python; do
  for extra in tf paddle; do
    "$python" -m venv --clear env
    for requirement in "$wheel[$extra]" "twinzoo[$extra] @ git+file://localhost$checkout"; do
      env/bin/pip uninstall -q -y twinzoo
      env/bin/pip install -q "$requirement"
      if [[ $extra == tf ]]; then main_job model.tflite; else main_job served --format paddle; fi
      echo "ok: $requirement on $python"
    done
    asks_for export export run/best.safetensors model.onnx
    asks_for openvino predict resnet18 $photo --engine openvino
  done
done

"$python" -m venv --clear env
env/bin/pip install -q "$wheel"
asks_for tf predict resnet18 $photo
env/bin/pip install -q "$wheel[export]"
asks_for paddle predict resnet18 $photo --backend paddle
env/bin/pip install -q "$wheel[openvino]"
env/bin/zoo predict resnet18 $photo --top-k 1 --engine openvino | grep espresso
echo "ok: no framework on $python"
