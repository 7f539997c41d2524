# SSA-DA's Tables 1 to 3, with the compared methods that this package has.
tasks:
  - {name: Cityscapes → Foggy, benchmark: faster-rcnn_vgg16_cityscapes-to-foggy}
  - {name: Sim10k → Cityscapes, benchmark: faster-rcnn_vgg16_sim10k-to-cityscapes}
  - {name: KITTI → Cityscapes, benchmark: faster-rcnn_vgg16_kitti-to-cityscapes}
methods:
  - source-only
  - da-faster
  - swda
  - name: SW-DA, γ=3
    method: swda
    cfg_options: {model.adapters.weak.gamma: 3}
  - name: SD-DA
    method: ssa-da
    cfg_options: {model.adapters.attention4: null, model.adapters.attention5: null}
  - name: SA-DA
    method: ssa-da
    cfg_options: {model.adapters.style3: null, model.adapters.style4: null, model.adapters.style5: null}
  - ssa-da
