Collections:
- Name: HTCN
  README: configs/htcn/README.md
  Paper:
    Title: Harmonizing Transferability and Discriminability for Adapting Object Detectors
Models:
- Name: htcn_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: HTCN
  Config: configs/htcn/htcn_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: htcn_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: HTCN
  Config: configs/htcn/htcn_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: htcn_faster-rcnn_r101_voc-to-clipart
  In Collection: HTCN
  Config: configs/htcn/htcn_faster-rcnn_r101_voc-to-clipart.py
- Name: htcn_faster-rcnn_r101_voc-to-watercolor
  In Collection: HTCN
  Config: configs/htcn/htcn_faster-rcnn_r101_voc-to-watercolor.py
