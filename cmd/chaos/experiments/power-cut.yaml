summary: A single node with a slow disk loses power, and with it all unsynced writes
promise: no-loss
cluster: {nodes: 1}
faults:
  - {kind: slow-disk, every: 10ms, by: 30ms}
  - {kind: power-cut, every: 1s, for: 100ms}
