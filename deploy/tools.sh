# shellcheck shell=bash
# Sourced by CI: puts Helm, Compose and buf on PATH. Debian has none, so they come from conda-forge.
if ! command -v helm >/dev/null || ! command -v buf >/dev/null ||
  ! { docker compose version || docker-compose version; } &>/dev/null; then
  tools=${XDG_CACHE_HOME:-$HOME/.cache}/enforcer/deploy-tools
  if [[ ! -x $tools/bin/helm || ! -x $tools/bin/buf ]] && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$tools" --channel conda-forge kubernetes-helm docker-compose buf
  fi
  export PATH=$PATH:$tools/bin
fi
# Debian's Go is too old for the tests' producer.
if ! command -v go >/dev/null && command -v micromamba >/dev/null; then
  go=${XDG_CACHE_HOME:-$HOME/.cache}/enforcer/go
  [[ -x $go/bin/go ]] || micromamba create --yes --quiet --prefix "$go" --channel conda-forge go-nocgo
  export PATH=$PATH:$go/bin CGO_ENABLED=1 CC=cc
fi
