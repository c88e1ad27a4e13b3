# yaml-language-server: $schema=../site.schema.json
# Only the GPU layer, on a cluster that runs already. Put in your context, and a label of your GPU nodes.
config:
  gpuyard:site:
    name: existing # it cannot change once the site runs
    environment: development
    existingCluster: {context: example} # of $KUBECONFIG or ~/.kube/config
    nodePools:
      training:
        nodes:
          selector: {example.com/group: h100}
          gpus: {model: h100-80gb, count: 8}
        gpu:
          driver: {source: preinstalled} # or operator
