py.install_sources(
  '__init__.py',
  'matrix.py',
  'system.py',
  'vectors.py',
  subdir: 'mcsparse/_cuda/krylov',
)
