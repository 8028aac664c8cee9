# Each hook checks the whole directory, since one file's change can break another contract.
- id: enforcer-lint
  name: Lint data contracts
  entry: enforcer lint
  args: [contracts]
  language: python
  files: '\.(ya?ml|avsc|json|proto)$'
  pass_filenames: false
- id: enforcer-verify
  name: Verify what consumers expect of data contracts
  entry: enforcer verify
  args: [contracts]
  language: python
  files: '\.(ya?ml|avsc|json|proto)$'
  pass_filenames: false
- id: enforcer-test
  name: Run the cases of data contracts
  entry: enforcer test
  args: [contracts]
  language: python
  files: '\.(ya?ml|avsc|json|proto)$'
  pass_filenames: false
- id: enforcer-diff
  name: Classify changes to data contracts
  entry: enforcer diff
  args: [contracts, --against, origin/main]
  language: python
  # pre-commit doesn't count deleted files as changed, and deleting a contract is a change.
  always_run: true
  pass_filenames: false
