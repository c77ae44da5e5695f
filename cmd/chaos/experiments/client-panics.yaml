summary: The Producer, Rebalancers and ProcessQueues panic and stall
promise: order
cluster: {nodes: 1}
faults:
  - {kind: panic, target: producer, every: 500ms}
  - {kind: panic, target: consumer, every: 300ms}
  - {kind: panic, target: consumer, every: 2s, times: 5}
  - {kind: stall, target: consumer, every: 2s, for: 300ms}
