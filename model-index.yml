Import:
- configs/source_only/metafile.yml
- configs/oracle/metafile.yml
- configs/da_faster/metafile.yml
- configs/swda/metafile.yml
- configs/htcn/metafile.yml
- configs/ssa_da/metafile.yml
- configs/dadain/metafile.yml
- configs/demo/metafile.yml
