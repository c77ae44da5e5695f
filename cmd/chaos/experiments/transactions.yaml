summary: Transactions are committed and rolled back while leaders die and their checker panics
promise: refusals
workload: {messages: [plain, transactional, transactional]}
faults:
  - {kind: panic, target: leader, actor: Transactions, every: 1s}
  - {kind: power-cut, target: leader, every: 4s, for: 500ms}
