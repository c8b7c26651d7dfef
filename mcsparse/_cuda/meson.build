py.install_sources(
  '__init__.py',
  'emulation.py',
  'launch.py',
  'scalars.py',
  subdir: 'mcsparse/_cuda',
)

subdir('banded')
subdir('krylov')
subdir('sparse')
