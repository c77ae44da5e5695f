summary: Compares restarting an actor at once, after a long backoff, and with its whole process
promise: recovery
duration: 10s
cluster: {nodes: 1}
faults:
  - {kind: panic, actor: MessageQueue, every: 500ms, times: 4}
supervision:
  - {name: default}
  - {name: slow-backoff, backoff: 100ms, max_backoff: 1s}
  - {name: whole-process, escalate_after: 1}
