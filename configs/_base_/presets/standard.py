# For a GPU: ResNet-50 FPN, short side 800, 2 + 2 images.
_base_ = ['../detectors/faster-rcnn_r50-fpn.py', '../datasets/loaders.py', '../schedules/adamw-10k.py', '../runtime.py']

model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model)
train_dataloader = dict(batch_size=4)
val_evaluator = test_evaluator = dict(rule='coco')

for dataset in (
    _base_.train_dataloader.dataset.source,
    _base_.train_dataloader.dataset.target,
    _base_.val_dataloader.dataset,
    _base_.test_dataloader.dataset,
):
    next(step for step in dataset.pipeline if step.type == 'Resize').scale = (1333, 800)
del dataset
