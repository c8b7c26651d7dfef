py.install_sources('__init__.py', 'cpuid.pyi', 'isa.py', 'threads.py', subdir: 'mcsparse/_cpu')

py.extension_module('cpuid', 'cpuid.pyx', install: true, subdir: 'mcsparse/_cpu')

subdir('graph')
subdir('sparse')
subdir('krylov')
subdir('banded')
