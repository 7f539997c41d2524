# The default on a GPU: DINOv2-B on larger images, and 8 + 8 views in a step.
_base_ = [
    '../detectors/faster-rcnn_vit-base.py',
    '../datasets/loaders.py',
    '../views/vit-base.py',
    '../schedules/adamw-vit.py',
    '../runtime.py',
]

model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model)
train_dataloader = dict(batch_size=16, dataset=dict(views=_base_.pop('views')))
val_evaluator = test_evaluator = dict(rule='coco')

for dataset in (
    _base_.train_dataloader.dataset.source,
    _base_.train_dataloader.dataset.target,
    _base_.val_dataloader.dataset,
    _base_.test_dataloader.dataset,
):
    next(step for step in dataset.pipeline if step.type == 'Resize').scale = (512, 512)
del dataset
