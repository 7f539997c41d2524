#!/usr/bin/env bash
usage='usage: dist_train.sh CONFIG RANKS [OPTIONS]'
exec bash "$(dirname "$0")/torchrun.sh" train.py "${2:?$usage}" "$1" "${@:3}"
