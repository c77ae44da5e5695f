summary: A single node is killed again and again
promise: no-loss
cluster: {nodes: 1}
faults:
  - {kind: kill, every: 1500ms, for: 200ms}
