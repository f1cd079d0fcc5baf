# Runs the conformance suite. Another repository can call it to check its own
# plugin: see docs/conformance.md.
name: conformance

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
    inputs:
      plugin:
        description: The plugin's source folder, or its .wasm file.
        type: string
        required: true
      sample:
        description: A YAML file with the plugin's parents and what they need.
        type: string
        required: true
      config:
        description: The host's configuration file.
        type: string
      retains:
        description: Kinds that the plugin leaves behind on purpose, with commas between.
        type: string
      artifact:
        description: An artifact of an earlier job, unpacked over the caller's files first.
        type: string
      tenon-ref:
        description: The branch, tag or commit of Tenon to check with.
        type: string
        default: main
      report:
        description: The name of the artifact that gets the JUnit file.
        type: string
        default: conformance

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
        working-directory: tenon
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.plugin && 'tenon/tenon' || github.repository }}
          ref: ${{ inputs.tenon-ref }}
          path: tenon
          persist-credentials: false
      - if: inputs.plugin
        uses: actions/checkout@v4
        with:
          path: caller
          persist-credentials: false
      - if: inputs.artifact
        uses: actions/download-artifact@v4
        with:
          name: ${{ inputs.artifact }}
          path: caller
      - uses: actions/setup-go@v5
        with:
          go-version-file: tenon/go.mod
          cache-dependency-path: tenon/**/go.sum

      - name: Check Tenon and its plugins
        if: ${{ !inputs.plugin }}
        run: make -s conformance | tee ../table.txt
      - name: Check the caller's plugin
        if: inputs.plugin
        env:
          PLUGIN: ../caller/${{ inputs.plugin }}
          SAMPLE: ../caller/${{ inputs.sample }}
          CONFIG: ${{ inputs.config && format('../caller/{0}', inputs.config) || '' }}
          RETAINS: ${{ inputs.retains }}
        run: |
          if [ -d "$PLUGIN" ]; then
            make bin/tenon
            bin/tenon plugin build "$PLUGIN" -o ../plugin.wasm
            PLUGIN=../plugin.wasm
          fi
          make -s conformance PLUGIN="$PLUGIN" SAMPLE="$SAMPLE" CONFIG="$CONFIG" RETAINS="$RETAINS" | tee ../table.txt

      - name: Show the table in the summary
        if: ${{ !cancelled() && hashFiles('table.txt') }}
        run: head -n 500 ../table.txt | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ inputs.report || 'conformance' }}
          path: tenon/bin/conformance.xml
