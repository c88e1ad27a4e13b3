# The only job that gets secrets, or the runner that reaches the hosts.
name: stack

on:
  workflow_call:
    inputs:
      stack:
        type: string
        required: true
      verb:
        description: plan, up or drift
        type: string
        required: true

permissions:
  contents: read

jobs:
  stack:
    name: ${{ inputs.verb }} ${{ inputs.stack }}
    runs-on: ${{ vars.GPUYARD_RUNNER || 'ubuntu-latest' }}
    environment: ${{ inputs.stack }}-${{ inputs.verb }}
    # A roll may wait days for GPU jobs; five is the most that a self-hosted runner allows.
    timeout-minutes: ${{ inputs.verb == 'up' && 7200 || 60 }}
    concurrency:
      # Only updates share a group: whatever joins one cancels the job that was queued in it.
      group: gpuyard-${{ inputs.verb }}-${{ inputs.stack }}-${{ inputs.verb == 'up' && 'lock' || github.run_id }}
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        env:
          EXTRAS: ${{ vars.GPUYARD_EXTRAS }}
      - name: Fetch the branch as it is now
        if: inputs.verb == 'up'
        uses: actions/checkout@v6
        with:
          ref: ${{ github.ref }}
          path: .gpuyard/newest
          persist-credentials: false
      - if: inputs.verb == 'up'
        run: .github/scripts/require_newest.sh
        env:
          NEWEST: .gpuyard/newest
          STACK: ${{ inputs.stack }}
      - uses: pulumi/actions@v6
        with:
          pulumi-version: ${{ vars.GPUYARD_PULUMI_VERSION || '3.125.0' }}
      - run: .github/scripts/stack.sh
        env:
          STACK: ${{ inputs.stack }}
          VERB: ${{ inputs.verb }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_REGION: ${{ vars.AWS_REGION }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
          AZURE_CLIENT_SECRET: ${{ secrets.AZURE_CLIENT_SECRET }}
          AZURE_STORAGE_ACCOUNT: ${{ vars.AZURE_STORAGE_ACCOUNT }}
          AZURE_STORAGE_KEY: ${{ secrets.AZURE_STORAGE_KEY }}
          AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
          GOOGLE_CREDENTIALS: ${{ secrets.GOOGLE_CREDENTIALS }}
          GPUYARD_KUBECONFIG: ${{ secrets.GPUYARD_KUBECONFIG }}
          GPUYARD_PULUMI_ORG: ${{ vars.GPUYARD_PULUMI_ORG }}
          GPUYARD_SSH_KEY: ${{ inputs.verb != 'plan' && secrets.GPUYARD_SSH_KEY || '' }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          VAULT_SERVER_TOKEN: ${{ secrets.VAULT_SERVER_TOKEN }}
          VAULT_SERVER_URL: ${{ vars.VAULT_SERVER_URL }}
      - if: ${{ !cancelled() && inputs.verb == 'plan' }}
        uses: actions/upload-artifact@v6
        with:
          name: plan-${{ inputs.stack }}
          path: ${{ runner.temp }}/reports
          overwrite: true
          retention-days: 7
