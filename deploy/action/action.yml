name: Data contract gate
description: Lints, verifies and tests data contracts, and fails a change that breaks their consumers.
inputs:
  contracts:
    description: The directories of contracts, one a line. Changes are classified in the first.
    default: contracts
  against:
    description: The commit to compare with, or `live` for the releases on the cluster that ENFORCER_BOOTSTRAP names. By default the pull request's base, or the commit before the push.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  comment:
    description: "`true` also keeps the findings in a pull-request comment, which needs `pull-requests: write`."
    default: "false"
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.13"
        update-environment: false
    - name: Install enforcer
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/enforcer"
        "$RUNNER_TEMP/enforcer/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../..[json,protobuf]"
    # Inputs reach the script as variables, so that none of them is read as shell code.
    - name: Check the contracts
      shell: bash
      env:
        CONTRACTS: ${{ inputs.contracts }}
        AGAINST: ${{ inputs.against }}
      run: PATH="$RUNNER_TEMP/enforcer/bin:$PATH" "$GITHUB_ACTION_PATH/gate.sh"
    - name: Comment
      if: ${{ !cancelled() && inputs.comment == 'true' && github.event.pull_request }}
      shell: bash
      continue-on-error: true # a fork's token may not comment
      env:
        GH_TOKEN: ${{ github.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        CONTRACTS: ${{ inputs.contracts }}
      run: '"$GITHUB_ACTION_PATH/comment.sh"'
