# SSA-DA's Figures 4 and 5. Its text gives no values for λ and μ but the best, so the others are ours.
tasks:
  - {name: Cityscapes → Foggy, benchmark: faster-rcnn_vgg16_cityscapes-to-foggy}
methods:
  - name: SD-DA
    method: ssa-da
    cfg_options: {model.adapters.attention4: null, model.adapters.attention5: null}
    vary:
      name: γ
      key: [model.adapters.style3.gamma, model.adapters.style4.gamma, model.adapters.style5.gamma]
      values: [3, 4, 5, 6]
  - name: SA-DA(5)
    method: ssa-da
    cfg_options: {<<: &attention {model.adapters.style3: null, model.adapters.style4: null, model.adapters.style5: null}, model.adapters.attention4: null}
    vary:
      name: ε at block 5
      key: model.adapters.attention5.gamma
      values: [3, 4, 5, 6]
  - name: SA-DA
    method: ssa-da
    cfg_options: *attention
    vary:
      name: ε at block 4
      key: model.adapters.attention4.gamma
      values: [2, 3, 4, 5]
  - name: SSA-DA over λ
    method: ssa-da
    vary:
      name: λ
      key: [model.adapters.style3.loss_weight, model.adapters.style4.loss_weight, model.adapters.style5.loss_weight]
      values: [0.1, 0.5, 1, 2]
  - name: SSA-DA over μ
    method: ssa-da
    vary:
      name: μ
      key: [model.adapters.attention4.loss_weight, model.adapters.attention5.loss_weight]
      values: [0.1, 0.25, 0.5, 1]
