apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
authentication:
  x509: {clientCAFile: /run/client-ca.crt}
volumePluginDir: /run/flex
# A pod sees a changed Secret, or a grown disk, at its next sync.
syncFrequency: 3s
volumeStatsAggPeriod: 10s
kubeAPIQPS: 1000
kubeAPIBurst: 2000
# The node has no say over the machine's cgroups, sysctls and firewall.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
# Nor does the machine's state concern it.
failSwapOn: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
resolvConf: ""
clusterDNS: [127.0.0.1]
