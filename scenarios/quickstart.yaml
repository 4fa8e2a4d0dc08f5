description: The paper's default experiment. cap-ts is ours, not the paper's.
horizon: 2000
seeds: 20
instance:
  arms: 20
  capacity: {integers: [10, 20]}
  utility: {uniform: [1, 11]}
  plays: {ratio: 1.1}
  cost: 0.1
  sigma: 0.5
policies: [cap-ts, pc-capul, pc-capul-old, orch, mp-se-sa, uniform]
