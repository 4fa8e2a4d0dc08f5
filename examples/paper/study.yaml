description: A new policy against tuned baselines, with two ablations.
horizon: 400
seeds: 20
instance:
  arms: 5
  capacity: {integers: [3, 8]}
  utility: {uniform: [2, 6]}
  plays: {ratio: 1.5}
  cost: 0.5
sweep:
  sigma: [0.5, 1, 2]
print:
  sigma: Noise $\sigma$
  up: $\beta_1$
  down: $\beta_2$
  round: Round $t$
  regret: Regret
policies:
  - name: climb.py
    print: Climb
    style: {color: black, linestyle: solid, marker: o}
    tune: {up: {loguniform: [0.3, 10]}, down: {loguniform: [0.3, 10]}}
  - {from: Climb, label: No bonus up, params: {up: 0}, print: 'Climb, $\beta_1=0$'}
  - {from: Climb, label: No bonus down, params: {down: 0}, print: 'Climb, $\beta_2=0$'}
  - {name: pc-capul, print: PC-CapUL}
  - {name: mp-se-sa, print: MP-SE-SA}
