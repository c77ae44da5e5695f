summary: Most kinds of fault at once, on three nodes
promise: no-loss
faults:
  - {kind: panic, every: 1s}
  - {kind: panic, target: consumer, every: 3s}
  - {kind: panic, target: producer, every: 5s}
  - {kind: stall, every: 4s, for: 300ms}
  - {kind: kill, every: 7s, for: 500ms}
  - {kind: kill, target: consumer, every: 7s, for: 500ms}
  - {kind: pause, every: 12s}
  - {kind: partition, every: 11s, for: 2500ms}
  - {kind: delay, every: 8s}
  - {kind: drop, every: 11s, for: 500ms}
  - {kind: duplicate, every: 6s}
  - {kind: slow-disk, every: 6s, by: 20ms}
  - {kind: fail-disk, every: 11s, for: 300ms}
  - {kind: full-disk, every: 11s}
  - {kind: power-cut, every: 9s, for: 200ms}
  - {kind: flip-bit, every: 12s, for: 100ms}
  - {kind: clock-jump, every: 8s}
  - {kind: move-leader, every: 9s}
