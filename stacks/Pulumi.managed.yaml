# A managed cluster that already runs Karpenter: only the GPU layer is ours.
config:
  gpuyard:site:
    name: cloud1
    environment: production
    existingCluster:
      context: cloud1-prod
      cni: cilium
    nodePools:
      burst:
        karpenter:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
          instanceTypes: [g6.2xlarge]
          requirements:
            - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
          limits: {nvidia.com/gpu: "8"}
          disruption:
            consolidateAfter: 10m
            budgets:
              - {nodes: "1"}
              - {nodes: "0", reasons: [Drifted], schedule: "0 8 * * mon-fri", duration: 10h}
          weight: 10
        gpu:
          driver: {source: preinstalled}
      reserved:
        nodes: {selector: {example.com/group: a100}, gpus: {model: a100-80gb, count: 8}}
        gpu:
          driver: {source: preinstalled}
    catalog:
      instanceTypes:
        g6.2xlarge: {cpu: 8, memory: 32Gi, gpus: {model: l4, count: 1}}
