summary: The leader is killed or paused, and producers repeat their sends
promise: no-duplicates
faults:
  - {kind: kill, target: leader, every: 3s}
  - {kind: pause, target: leader, every: 6s, for: 4s}
