summary: A single node's disk is slow, fails and fills up
promise: refusals
cluster: {nodes: 1}
faults:
  - {kind: slow-disk, every: 2s}
  - {kind: fail-disk, every: 3s, for: 500ms}
  - {kind: full-disk, every: 2s}
