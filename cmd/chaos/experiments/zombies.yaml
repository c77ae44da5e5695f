summary: Consumers are paused or cut off until their leases end, and then carry on
promise: leases
workload: {consumers: 3}
faults:
  - {kind: pause, target: consumer-1, every: 2s, for: 9s}
  - {kind: partition, target: consumer-2, every: 3s, for: 9s}
  - {kind: move-leader, every: 12s}
