#!/usr/bin/env bash
# Installs the project into clean environments outside the checkout, and runs the demo in each,
# first without the extras and then with them. The git URL installs the last commit.
#
#   check-install.sh            wheel and git URL, on $PYTHON, compiled without optimising
#   check-install.sh --matrix   wheel, sdist and git URL, on each of $PYTHONS, with and without a
#                               C compiler
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

if [[ ${1:-} == --matrix ]]; then
  read -ra pythons <<<"${PYTHONS:-python3.11 python3.13}"
  sources=(wheel sdist git)
  compilers=(with without)
else
  pythons=("${PYTHON:-python3}")
  sources=(wheel git)
  compilers=(with)
  # Optimising is most of a build's time, and the test suite already runs the optimised modules.
  export ENFORCER_CFLAGS=${ENFORCER_CFLAGS:--O0 -g0}
fi

"${pythons[0]}" -m venv tools
tools/bin/pip install --quiet --disable-pip-version-check build uv
export PATH="$scratch/tools/bin:$PATH" UV_NATIVE_TLS=true UV_CACHE_DIR="$scratch/cache"
# uv is several times quicker than pip, but doesn't read pip's settings.
if index=${PIP_INDEX_URL:-$(pip config get global.index-url 2>/dev/null)}; then
  export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}
fi
python -m build --installer uv --sdist --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }
sdist=$(echo "$scratch"/dist/*.tar.gz)

echo 'syntax = "proto3"; message Trip { double km = 1; }' >trip.proto
echo '{"$schema": "http://json-schema.org/draft-07/schema#", "type": "object",
  "properties": {"km": {"type": "number"}}}' >trip.json
echo '{"km": 3.5}' >trips.jsonl

demo() {
  timeout 120 env/bin/enforcer demo >demo.txt
  grep -i 'expected' demo.txt
}

# Drafts a contract from the schema in $1, and judges a record by it.
use_format() {
  env/bin/enforcer init "$scratch/$1" --owner team-rides --output "from-$1" &&
    env/bin/enforcer check "from-$1/trip/contract.yaml" "$scratch/trips.jsonl"
}

check() {
  local python=$1 source=$2 compiler=$3 target wheels install module
  uv venv --quiet --python "$python" env
  if [[ $source == wheel ]]; then
    # Built from the sdist, which proves that complete. Whoever installs it needs no compiler.
    wheels=$scratch/wheels-$(env/bin/python -c 'import sys; print(sys.hexversion)')
    [[ -d $wheels ]] || uv build --quiet --python env --wheel --out-dir "$wheels" "$sdist"
    target=$(echo "$wheels"/*.whl)
  elif [[ $source == sdist ]]; then
    target=$sdist
  else
    target="git+file://$root"
  fi
  if [[ $compiler == without ]]; then
    export CC="$scratch/no-compiler" LDSHARED="$scratch/no-compiler"
  fi
  # A wheel that an earlier case built must not stand in for this one's build.
  uv cache clean --quiet enforcer
  install=(uv pip install --quiet --python env)
  [[ $source == git ]] || target=file://$target
  "${install[@]}" "enforcer @ $target"
  [[ -z $(find env -name cython.py) ]] || { echo "the install pulled in Cython"; return 1; }

  for module in $(find env/lib/*/site-packages/enforcer -name '*.pyx'); do
    compgen -G "${module%.pyx}.*.so" >/dev/null || { echo "$module is not compiled"; return 1; }
  done
  [[ -n $(find env -path '*/enforcer/py.typed') ]]
  [[ -n $(find env -path '*/enforcer-*.dist-info/*' -name LICENSE) ]]
  env/bin/enforcer --version | grep -E '^enforcer [0-9]'
  _ENFORCER_COMPLETE=bash_complete COMP_WORDS='enforcer li' COMP_CWORD=1 env/bin/enforcer | grep lint
  env/bin/enforcer lint "$root/contracts"
  demo
  (use_format trip.json 2>&1 || true) | grep -F 'enforcer[json]'
  (use_format trip.proto 2>&1 || true) | grep -F 'enforcer[protobuf]'

  "${install[@]}" "enforcer[all] @ $target"
  demo
  use_format trip.json
  use_format trip.proto
  env/bin/python -c 'import aws_msk_iam_sasl_signer, boto3'
}

failed=0
for python in "${pythons[@]}"; do
  for source in "${sources[@]}"; do
    for compiler in "${compilers[@]}"; do
      # Not inside an `if`, which would switch off `set -e` for the whole of check.
      set +e
      (set -e; cd "$(mktemp -d -p "$scratch")"; check "$python" "$source" "$compiler") >case.log 2>&1
      result=$?
      set -e
      outcome=ok
      ((result == 0)) || { cat case.log; outcome=FAILED; failed=1; }
      echo "$("$python" --version), $source, $compiler a compiler, without and with extras: $outcome"
    done
  done
done
exit "$failed"
