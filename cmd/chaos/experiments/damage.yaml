summary: One node's files get flipped bits and are cut short
promise: no-loss
faults:
  - {kind: flip-bit, every: 2s, for: 100ms}
  - {kind: truncate, every: 3s, for: 100ms}
  - {kind: move-leader, every: 3s}
