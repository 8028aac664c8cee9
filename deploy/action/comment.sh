#!/usr/bin/env bash
# Keeps the report in one pull-request comment. NUMBER: the pull request. CONTRACTS: as in gate.sh.
# Every workflow comments as the same user, so ours is found by a marker and not as the last one.
set -euo pipefail

MARKER="<!-- enforcer $(cksum <<<"$GITHUB_WORKFLOW $GITHUB_JOB $CONTRACTS" | cut -d' ' -f1) -->"
export MARKER
body="$RUNNER_TEMP/enforcer-comment.md"
{ echo "$MARKER" && cat "$RUNNER_TEMP/enforcer.md"; } >"$body"

issues="repos/$GITHUB_REPOSITORY/issues"
ours='.[] | select(.user.type == "Bot" and (.body | startswith(env.MARKER))) | .id'
id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
if [[ -n $id ]]; then
  gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$body"
else
  gh api --silent --method POST "$issues/$NUMBER/comments" --field "body=@$body"
fi
