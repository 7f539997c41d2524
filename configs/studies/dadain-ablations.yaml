# Decouple and Reconstruct's Table 4, and the variants of its Tables 5 and 6.
tasks:
  - {name: Cityscapes → Foggy, benchmark: faster-rcnn_vgg16_cityscapes-to-foggy}
methods:
  - htcn
  - htcn-dadain
  - name: DAdaIN
    method: htcn-dadain
    cfg_options: {custom_hooks.0.similarity: null, custom_hooks.0.consistency: null, model.adapters.content: null}
  - name: DAdaIN + SS
    method: htcn-dadain
    cfg_options: {custom_hooks.0.consistency: null, model.adapters.content: null}
  - name: DAdaIN + SC
    method: htcn-dadain
    cfg_options: {custom_hooks.0.similarity: null, model.adapters.content: null}
  - name: DAdaIN + LC
    method: htcn-dadain
    cfg_options: {custom_hooks.0.similarity: null, custom_hooks.0.consistency: null}
  - name: DAdaIN + SS + SC
    method: htcn-dadain
    cfg_options: {model.adapters.content: null}
  - name: DAdaIN + SS + LC
    method: htcn-dadain
    cfg_options: {custom_hooks.0.consistency: null}
  - name: DAdaIN + SC + LC
    method: htcn-dadain
    cfg_options: {custom_hooks.0.similarity: null}
  - name: GSA-A
    method: htcn-dadain
    cfg_options: {custom_hooks.0.similarity: smooth_l1}
  - name: GSA-B
    method: htcn-dadain
    cfg_options: {custom_hooks.0.consistency: l2}
  - name: LCA-A
    method: htcn-dadain
    cfg_options: {model.adapters.content.variant: A}
  - name: LCA-B
    method: htcn-dadain
    cfg_options: {model.adapters.content.variant: B}
  - name: LCA-C
    method: htcn-dadain
    cfg_options: {model.adapters.content.variant: C}
