Collections:
- Name: Decouple and Reconstruct
  README: configs/dadain/README.md
  Paper:
    Title: 'Decouple and Reconstruct: Mining Discriminative Features for Cross-Domain Object Detection'
Models:
- Name: swda-dadain_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: Decouple and Reconstruct
  Config: configs/dadain/swda-dadain_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: swda-dadain_faster-rcnn_r101_voc-to-clipart
  In Collection: Decouple and Reconstruct
  Config: configs/dadain/swda-dadain_faster-rcnn_r101_voc-to-clipart.py
- Name: swda-dadain_faster-rcnn_r101_voc-to-watercolor
  In Collection: Decouple and Reconstruct
  Config: configs/dadain/swda-dadain_faster-rcnn_r101_voc-to-watercolor.py
- Name: htcn-dadain_faster-rcnn_vgg16_cityscapes-to-foggy
  In Collection: Decouple and Reconstruct
  Config: configs/dadain/htcn-dadain_faster-rcnn_vgg16_cityscapes-to-foggy.py
- Name: htcn-dadain_faster-rcnn_vgg16_sim10k-to-cityscapes
  In Collection: Decouple and Reconstruct
  Config: configs/dadain/htcn-dadain_faster-rcnn_vgg16_sim10k-to-cityscapes.py
- Name: htcn-dadain_faster-rcnn_r101_voc-to-clipart
  In Collection: Decouple and Reconstruct
  Config: configs/dadain/htcn-dadain_faster-rcnn_r101_voc-to-clipart.py
- Name: htcn-dadain_faster-rcnn_r101_voc-to-watercolor
  In Collection: Decouple and Reconstruct
  Config: configs/dadain/htcn-dadain_faster-rcnn_r101_voc-to-watercolor.py
