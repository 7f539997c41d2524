# SSA-DA's Table 4.
tasks:
  - {name: Cityscapes → Foggy, benchmark: faster-rcnn_vgg16_cityscapes-to-foggy}
methods:
  - name: SD at 3
    method: ssa-da
    cfg_options: {<<: &style {model.adapters.attention4: null, model.adapters.attention5: null}, model.adapters.style4: null, model.adapters.style5: null}
  - name: SD at 3, 4
    method: ssa-da
    cfg_options: {<<: *style, model.adapters.style5: null}
  - name: SD at 3, 4, 5
    method: ssa-da
    cfg_options: *style
  - name: SA at 5
    method: ssa-da
    cfg_options: {<<: &attention {model.adapters.style3: null, model.adapters.style4: null, model.adapters.style5: null}, model.adapters.attention4: null}
  - name: SA at 4, 5
    method: ssa-da
    cfg_options: *attention
  - name: SA at 3, 4, 5
    method: ssa-da
    cfg_options: {<<: *attention, model.adapters.attention3: {type: SpatialAttentionNeck, tap: block3, gamma: 4, loss_weight: 0.5}}
