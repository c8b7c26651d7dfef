py.extension_module('cpuid', 'cpuid.pyx', install: true, subdir: 'mcsparse/_cpu')

subdir('graph')
subdir('sparse')
subdir('krylov')
subdir('banded')
