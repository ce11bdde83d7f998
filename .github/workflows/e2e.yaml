name: e2e
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          install_only: true
      - name: Install clusteradm
        run: |
          gh release download --repo open-cluster-management-io/clusteradm --pattern clusteradm_linux_amd64.tar.gz --output - \
            | sudo tar -xz -C /usr/local/bin clusteradm
        env:
          GH_TOKEN: ${{ github.token }}
      - run: make e2e
