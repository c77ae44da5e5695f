summary: The leader is cut off, both ways or one
promise: offsets
faults:
  - {kind: partition, target: leader, every: 2s, for: 4s}
