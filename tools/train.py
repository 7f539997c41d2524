"""Train a detector."""

from mmdet_da_cli import scripts

if __name__ == '__main__':
    parser = scripts.parser(__doc__)
    parser.add_argument(
        '--resume', nargs='?', const='auto', help="continue from a checkpoint, or the work folder's last"
    )
    parser.add_argument('--seed', type=int, help="in place of the config's randomness.seed; by default 0")
    parser.add_argument('--amp', action='store_true', help='mixed precision, which the shipped configs have already')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate with the total batch')
    scripts.run('train', parser.parse_args())
