summary: The same under async flush, where a kill must lose nothing either
promise: no-loss
cluster: {nodes: 1, async_flush: true}
faults:
  - {kind: kill, every: 1500ms, for: 200ms}
