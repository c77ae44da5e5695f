summary: Shared consumers are killed and paused while leaders die and their group's actor panics
promise: no-loss
workload: {messages: [shared], consumers: 3}
faults:
  - {kind: kill, target: consumer, every: 2s, for: 300ms}
  - {kind: pause, target: consumer, every: 2s, for: 3s}
  - {kind: panic, target: leader, actor: SharedGroup, every: 1s}
  - {kind: power-cut, target: leader, every: 5s, for: 500ms}
