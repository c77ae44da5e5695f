summary: Nodes are drained and wiped, and leaders move
promise: offsets
cluster: {nodes: 4, broker_groups: 2}
faults:
  - {kind: drain, every: 2s, for: 4s}
  - {kind: wipe, every: 6s, for: 100ms}
  - {kind: move-leader, every: 2s}
