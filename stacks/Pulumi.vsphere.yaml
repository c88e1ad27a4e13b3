# A production site whose VMs the program creates on vSphere, with its GPUs on bare metal. See docs/platforms.md.
config:
  gpuyard:site:
    name: ams1
    environment: production
    ssh: {user: ops}
    rke2:
      version: v1.35.7+rke2r1
      cni: cilium
      endpoint: {address: 192.0.2.10, vip: true, aliases: [api.ams1.example.com]}
      ingress: {controller: traefik, pool: infra}
    snapshots: {schedule: "0 */6 * * *", keep: 28}
    machineProviders:
      vcenter:
        vsphere:
          server: vc.example.com
          user: gpuyard@vsphere.local
          # The password is $VSPHERE_PASSWORD. Or, after `pulumi config set --secret --path gpuyard:secrets.vcenter`:
          # password: {secret: vcenter}
          datacenter: ams
          cluster: main
          datastore: ssd
          folder: kubernetes/ams1
        network: {name: k8s, cidr: 192.0.2.0/24, gateway: 192.0.2.1, dns: [198.51.100.53]}
        authorizedKeys:                  # of everyone who runs `pulumi up`; or set ssh.keyFile
          - ssh-ed25519 ReplaceWithYourPublicKey
    hosts:
      gpu-01: {address: 192.0.2.101, kind: metal, labels: {rack: a}, gpus: {model: h100-80gb, count: 8}}
      gpu-02: {address: 192.0.2.102, kind: metal, labels: {rack: a}, gpus: {model: h100-80gb, count: 8}}
      gpu-03: {address: 192.0.2.103, kind: metal, labels: {rack: a}, gpus: {model: h100-80gb, count: 8}}
      gpu-11: {address: 192.0.2.111, kind: metal, labels: {rack: b}, gpus: {model: l40s, count: 4}}
      gpu-12: {address: 192.0.2.112, kind: metal, labels: {rack: b}, gpus: {model: l40s, count: 4}}
    controlPlane:
      machines:
        provider: vcenter
        replicas: 3
        image: ubuntu-24.04
        size: {cpu: 4, memory: 16Gi, disk: 80Gi}
        addresses: 192.0.2.11-192.0.2.19   # more than it needs: a machine's successor comes before it goes
        options: {memoryReservationLockedToMax: true, memoryReservation: 16384}   # etcd must not be swapped
    nodePools:
      default:
        machines:
          provider: vcenter
          replicas: 3
          image: ubuntu-24.04
          size: {cpu: 8, memory: 32Gi, disk: 200Gi}
          addresses: 192.0.2.20-192.0.2.39
      infra:
        labels: {node-role.kubernetes.io/infra: ""}
        taints:
          - {key: node-role.kubernetes.io/infra, effect: NoSchedule}
        machines:
          provider: vcenter
          replicas: 2
          image: ubuntu-24.04
          size: {cpu: 4, memory: 8Gi, disk: 60Gi}
          addresses: 192.0.2.40-192.0.2.49
      training:
        hosts: {selector: {rack: a}}
        rollout: {maxUnavailable: 1, waitForGpuJobs: 12h}
        labels: {workload-type: training}
        gpu:
          driver: {source: operator}
      inference:
        hosts: {selector: {rack: b}}
        labels: {workload-type: inference}
        gpu:
          driver: {source: operator}
    gpuOperator:
      version: v26.3.3
    monitoring: {mode: install}
