summary: Consumers and the node that keeps their progress are killed
promise: progress
cluster: {nodes: 1}
workload: {consumers: 3}
faults:
  - {kind: kill, target: consumer, every: 700ms, for: 300ms}
  - {kind: power-cut, every: 4s, for: 100ms}
