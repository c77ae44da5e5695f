summary: The same under async flush, where only unsynced progress may move back
promise: progress
cluster: {nodes: 1, async_flush: true}
workload: {consumers: 3}
faults:
  - {kind: kill, target: consumer, every: 700ms, for: 300ms}
  - {kind: power-cut, every: 4s, for: 100ms}
