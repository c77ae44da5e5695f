summary: The same under async flush, which may lose its unsynced tail and nothing else
promise: no-loss
cluster: {nodes: 1, async_flush: true}
faults:
  - {kind: slow-disk, every: 10ms, by: 30ms}
  - {kind: power-cut, every: 1s, for: 100ms}
