# The first table of docs/results.md. Run it in the folder that holds the domains.
tasks:
  - name: vehicles-clear → vehicles-fog
    source: vehicles-clear/train.json
    target: vehicles-fog/train
    test: vehicles-fog/test.json
  - name: animals-photo → animals-art
    source: animals-photo/train.json
    target: animals-art/train
    test: animals-art/test.json
  - name: drone-visible → drone-thermal
    source: drone-visible/train.json
    target: drone-thermal/train
    test: drone-thermal/test.json
  - name: vehicles-clear → roads-fog
    source: vehicles-clear/train.json
    target: roads-fog/train
    test: roads-fog/test.json
  - name: cells-pbc → cells-bccd
    source: cells-pbc/train.json
    target: cells-bccd/train
    test: cells-bccd/test.json
methods: [source-only-strong, auto]
preset: vit-small
