# The papers' recipe: VGG16, short side 600, 1 + 1 images.
_base_ = ['../detectors/faster-rcnn_vgg16.py', '../datasets/loaders.py', '../schedules/sgd-70k.py', '../runtime.py']

model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model)
