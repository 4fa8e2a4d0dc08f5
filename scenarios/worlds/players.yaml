description: Eight players who cannot talk each pick one of six arms. Every policy here is one copy for each player.
horizon: 5000
seeds: 20
environment: players
sweep:
  environment.overload: [share, nothing]
metrics: [overload]
policies: [selfish-ucb, cap-ts, curve-ts, uniform]
