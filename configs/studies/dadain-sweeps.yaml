# Decouple and Reconstruct's Figure 3 (a) and (b). The values of α and β are read off its axes.
tasks:
  - {name: Cityscapes → Foggy, benchmark: faster-rcnn_vgg16_cityscapes-to-foggy}
  - {name: VOC → Clipart, benchmark: faster-rcnn_r101_voc-to-clipart}
  - {name: VOC → Watercolor, benchmark: faster-rcnn_r101_voc-to-watercolor}
methods:
  - htcn
  - name: over λ
    method: htcn-dadain
    vary:
      name: λ
      key: model.adapters.dadain.blend
      values: [0, 0.25, 0.5, 0.75, 1]
  - name: over α
    method: htcn-dadain
    vary:
      name: α
      key: custom_hooks.0.loss_weight
      values: [0.0005, 0.001, 0.002, 0.003, 0.004, 0.005, 0.01]
  - name: over β
    method: htcn-dadain
    vary:
      name: β
      key: model.adapters.content.loss_weight
      values: [0.005, 0.01, 0.03, 0.05, 0.1, 0.2]
