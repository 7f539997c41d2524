# Decouple and Reconstruct's Tables 1 to 3, with the compared methods that this package has.
tasks:
  - {name: Cityscapes → Foggy, benchmark: faster-rcnn_vgg16_cityscapes-to-foggy}
  - {name: VOC → Clipart, benchmark: faster-rcnn_r101_voc-to-clipart}
  - {name: VOC → Watercolor, benchmark: faster-rcnn_r101_voc-to-watercolor}
methods: [source-only, da-faster, swda, swda-dadain, htcn, htcn-dadain, oracle]
