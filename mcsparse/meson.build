py.install_sources(
  '__init__.py',
  '_arguments.py',
  '_backends.py',
  '_errors.py',
  '_stored.py',
  'petsc.py',
  'py.typed',
  subdir: 'mcsparse',
)

subdir('_banded')
subdir('_cpu')
subdir('_sparse')
subdir('_cuda')
subdir('_krylov')
