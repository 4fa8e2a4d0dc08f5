#!/bin/sh
# From study.yaml to paper.pdf. Any arguments go to `capbench tune`.
set -eu
capbench tune study.yaml --budget 16 --tuning-seeds 5 -o tuned.yaml "$@"

set -- --policy 'Climb (tuned)' --policy 'No bonus up' --policy 'No bonus down' \
  --policy 'pc-capul (tuned)' --policy 'mp-se-sa (tuned)'
capbench leaderboard study "$@" --matrix --format latex \
  --caption 'Regret after $T=400$ rounds, over 20 seeds.' > table.tex
capbench plot study regret "$@" --setting sigma=1 --xscale linear --yscale linear \
  --width 3.25 -o regret.pdf
capbench plot study regret-by-sigma "$@" --width 3.25 -o noise.pdf

for pass in 1 2; do pdflatex -halt-on-error -interaction=nonstopmode paper.tex; done
