summary: Three nodes with slow disks lose power at once
promise: no-loss
faults:
  - {kind: slow-disk, target: all, every: 10ms, by: 30ms}
  - {kind: power-cut, target: all, every: 4s, for: 100ms}
