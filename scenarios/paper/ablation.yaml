description: Is the gain the estimator's or the coordination's? Each policy with each.
horizon: 2000
seeds: 20
instance:
  arms: 20
  capacity: {integers: [10, 20]}
  utility: {uniform: [1, 11]}
  plays: {ratio: 1.1}
  cost: 0.1
  sigma: 0.5
policies:
  - cap-ts
  - {name: pc-capul, sweep: {estimator: [tight, wang], priority: [best-first, as-printed]}}
  - {name: orch, sweep: {estimator: [tight, wang]}}
  - {name: mp-se-sa, sweep: {estimator: [tight, wang]}}
  - {name: etc-ucb, sweep: {estimator: [tight, wang]}}
  - uniform
