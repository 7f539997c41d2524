# The tables of every method in docs/results.md. Run it in the folder that holds the domains.
tasks:
  - name: vehicles-clear → vehicles-fog
    source: vehicles-clear/train.json
    target: vehicles-fog/train
    test: vehicles-fog/test.json
    oracle: vehicles-fog/train.json
  - name: cells-pbc → cells-bccd
    source: cells-pbc/train.json
    target: cells-bccd/train
    test: cells-bccd/test.json
    oracle: cells-bccd/train.json
  - name: cells-bccd → cells-pbc
    source: cells-bccd/train.json
    target: cells-pbc/train
    test: cells-pbc/test.json
    oracle: cells-pbc/train.json
methods:
  - {name: source-only, seeds: [0, 1, 2]}
  - {name: source-only-strong, seeds: [0, 1, 2]}
  - da-faster
  - {name: ssa-da, seeds: [0, 1, 2]}
  - swda
  - swda-dadain
  - htcn
  - htcn-dadain
  - teacher
  - {name: auto, seeds: [0, 1, 2]}
  - oracle
seeds: [0, 1]
preset: tiny
