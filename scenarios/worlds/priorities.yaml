description: Two classes of plays share the arms, and the weightier is served first. What does it cost to learn where each belongs?
horizon: 5000
seeds: 20
environment: priorities
settings:
  - {environment.spread: 0, environment.price: 0}
  - {environment.spread: 0.5, environment.price: 0}
  - {environment.spread: 0, environment.price: 0.5}
metrics: [moves]
policies: [priority-ucb, "priority-ucb(c=3)", "restart(policy=priority-ucb, every=500)"]
