summary: Clocks jump both ways while leaders change and Timers panic
promise: timers
workload: {messages: [delayed, retried]}
faults:
  - {kind: clock-jump, target: leader, every: 2s}
  - {kind: panic, target: leader, actor: Timers, every: 1s}
  - {kind: move-leader, every: 4s}
