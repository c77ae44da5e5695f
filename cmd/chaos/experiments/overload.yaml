summary: Ten times the load that the disk takes, and consumers that never read their sockets
promise: overload
duration: 5s
cluster: {nodes: 1}
faults:
  - {kind: flood, at: 1ms, for: 15s}
