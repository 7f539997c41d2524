#!/usr/bin/env bash
usage='usage: dist_test.sh CONFIG CHECKPOINT RANKS [OPTIONS]'
exec bash "$(dirname "$0")/torchrun.sh" test.py "${3:?$usage}" "$1" "$2" "${@:4}"
