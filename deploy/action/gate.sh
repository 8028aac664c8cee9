#!/usr/bin/env bash
# Runs lint, verify, test and diff, each even if another fails, and exits with the gravest status.
# CONTRACTS: directories, one a line. AGAINST: a commit, `live`, or nothing.
# macOS runners have bash 3.2, so nothing newer is used.
set -uo pipefail

directories=()
while IFS= read -r line; do
  [[ -z $line ]] || directories+=("$line")
done <<<"$CONTRACTS"
if ((${#directories[@]} == 0)); then
  echo "::error::The input \`contracts\` names no directory."
  exit 2
fi
report="$RUNNER_TEMP/enforcer.md"
: >"$report"
status=0

check() {
  local command=$1 result=0
  shift
  enforcer "$command" --format github "$@" || result=$?
  if ((result > 1)); then
    echo "### enforcer $command could not run; the job's log says why" >>"$report"
  else
    enforcer "$command" --format markdown "$@" >>"$report"
  fi
  echo >>"$report"
  ((result <= status)) || status=$result
}

check lint -- "${directories[@]}"
check verify -- "${directories[@]}"
check test -- "${directories[@]}"
# The first push of a branch has a commit of zeros before it.
if [[ $AGAINST =~ ^0*$ ]]; then
  echo "::notice::There is no earlier commit, so no change was classified."
else
  # The default checkout holds one commit, and no other branch.
  if [[ $AGAINST == live && -n ${ENFORCER_BOOTSTRAP:-}${ENFORCER_CONFIG:-} ]]; then
    : # the releases on that cluster
  elif ! git rev-parse --quiet --verify --end-of-options "$AGAINST^{commit}" >/dev/null; then
    # A contract that is broken at the base is compared with the last commit where it loaded.
    git fetch --quiet --no-tags --depth=50 -- origin "$AGAINST" && AGAINST=FETCH_HEAD
  fi
  check diff --against="$AGAINST" -- "${directories[0]}"
fi
cat "$report" >>"$GITHUB_STEP_SUMMARY"
exit "$status"
