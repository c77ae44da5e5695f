summary: Traffic between nodes is delayed, dropped and duplicated
promise: order
cluster: {broker_groups: 2}
faults:
  - {kind: delay, every: 1s}
  - {kind: drop, every: 2s}
  - {kind: duplicate, target: all, every: 1s}
