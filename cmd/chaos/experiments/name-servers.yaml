summary: The name servers are killed and paused, sometimes both at once
promise: recovery
cluster: {name_servers: 2}
faults:
  - {kind: kill, target: name-server, every: 1s, for: 2s}
  - {kind: pause, target: name-server, every: 2s, for: 2s}
  - {kind: kill, target: leader, every: 5s}
