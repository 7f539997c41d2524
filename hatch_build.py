"""Puts the configs and tools where mim and mmengine look for them: ``mmdet_da/.mim``."""

import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MimFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self.scratch = tempfile.TemporaryDirectory()
        if version == 'editable':
            # Both tools join the first line of top_level.txt to site-packages, where an editable install has no
            # files. An absolute path wins that join, and the links in the checkout's .mim do the rest.
            top_level = Path(self.scratch.name, 'top_level.txt')
            top_level.write_text(f'{root / "mmdet_da"}\n', encoding='utf-8')
            dist_info = f'mmdet_da-{self.metadata.version}.dist-info'
            build_data['force_include_editable'] = {str(top_level): f'{dist_info}/top_level.txt'}
        else:
            for name in ('configs', 'tools', 'model-index.yml'):
                build_data['force_include'][str(root / name)] = f'mmdet_da/.mim/{name}'

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
