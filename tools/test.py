"""Score a trained detector."""

from mmdet_da_cli import scripts

if __name__ == '__main__':
    parser = scripts.parser(__doc__)
    parser.add_argument('checkpoint', help='the checkpoint file')
    parser.add_argument('--out', help='a .pkl file for the predictions')
    parser.add_argument('--show', action='store_true', help='show each image with its detections')
    parser.add_argument('--show-dir', help='save those pictures in this folder beside the log')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds that each is shown for')
    parser.add_argument('--tta', action='store_true', help='test-time augmentation')
    scripts.run('test', parser.parse_args())
