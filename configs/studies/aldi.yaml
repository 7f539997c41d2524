# The teacher under ALDI's protocol. Its gain is over the same strong view and average, as ALDI asks.
tasks:
  - {name: Cityscapes → Foggy, benchmark: faster-rcnn_r50-fpn-aldi_cityscapes-to-foggy}
methods: [source-only, teacher]
