name: tensortriage
description: Answers a crash report with its cause, the steps to take and the earlier issues that had it.
inputs:
  fixes:
    description: A folder of your own fixes. Check out the repository first.
    default: ""
runs:
  using: composite
  # No expression stands in a shell line, and the issue's text reaches Python only through the API.
  steps:
    - name: Install tensortriage
      shell: bash
      run: |
        python3 -I -m venv "$RUNNER_TEMP/tensortriage"
        "$RUNNER_TEMP/tensortriage/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Answer the issue
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        FIXES: ${{ inputs.fixes }}
      run: |
        "$RUNNER_TEMP/tensortriage/bin/python" -I -m tensortriage.cli.github_action --fixes "$FIXES"
