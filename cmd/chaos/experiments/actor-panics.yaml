summary: The broker's actors panic and stall at random messages, some several times in a row
promise: recovery
faults:
  - {kind: panic, every: 300ms}
  - {kind: panic, every: 2s, times: 5}
  - {kind: stall, every: 2s, for: 300ms}
